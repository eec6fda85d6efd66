// A Vulkan driver for scripts/kernel-stats. It passes compilation on to the driver that REAL_DRIVER names, and plays
// memory, commands and semaphores itself. RADV's null device lacks those, and wgpu cannot open a device without them.

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef void *Lookup(void *handle, const char *name);
static Lookup *real_device_lookup;

static void *real(const char *name) { return dlsym(dlopen(getenv("REAL_DRIVER"), RTLD_NOW), name); }
static int succeed(void) { return 0; }

static int create_semaphore(void *device, void *info, void *allocator, uint64_t *semaphore) {
    static uint64_t count;
    *semaphore = ++count;
    return 0;
}

static uint64_t n_submissions;
static int submit(void) { return n_submissions++, 0; }

static int read_semaphore(void *device, uint64_t semaphore, uint64_t *value) {
    *value = n_submissions;
    return 0;
}

// The arrays of words stand for Vulkan's structs, so that no header is needed.
static void describe_memory(void *physical_device, uint32_t *words) {
    memset(words, 0, 520);
    // There is one type with every property, in one device-local heap of 16 GiB.
    words[0] = 1, words[1] = 15, words[65] = 1, words[67] = 4, words[68] = 1;
}

static void describe_buffer(void *device, uint64_t buffer, uint64_t *words) {
    ((void (*)(void *, uint64_t, uint64_t *))real_device_lookup(device, "vkGetBufferMemoryRequirements"))(device, buffer, words);
    words[2] = 1;
}

static int allocate(void *device, uint64_t *words, void *allocator, void **memory) {
    return !(*memory = calloc(words[2], 1));
}

static int map(void *device, char *memory, uint64_t offset, uint64_t size, uint32_t flags, void **data) {
    return *data = memory + offset, 0;
}

static void *device_lookup(void *device, const char *name) {
    if (!strcmp(name, "vkGetBufferMemoryRequirements")) return describe_buffer;
    if (!strcmp(name, "vkAllocateMemory")) return allocate;
    if (!strcmp(name, "vkMapMemory")) return map;
    if (!strcmp(name, "vkCreateSemaphore")) return create_semaphore;
    if (!strcmp(name, "vkQueueSubmit")) return submit;
    if (strstr(name, "SemaphoreCounter")) return read_semaphore;
    const char *ignored[] = {"Semaphore", "WaitIdle", "Memory", "vkCmd", "UpdateDescriptorSets", "BeginCommand", "EndCommand"};
    for (int i = 0; i < 7; i++) {
        if (strstr(name, ignored[i])) return succeed;
    }
    return real_device_lookup(device, name);
}

void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
    if (!strcmp(name, "vkGetPhysicalDeviceMemoryProperties")) return describe_memory;
    if (!strcmp(name, "vkGetPhysicalDeviceMemoryProperties2")) return succeed;
    void *found = ((Lookup *)real("vk_icdGetInstanceProcAddr"))(instance, name);
    if (!found || strcmp(name, "vkGetDeviceProcAddr")) return found;
    real_device_lookup = found;
    return device_lookup;
}

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    return ((int (*)(uint32_t *))real("vk_icdNegotiateLoaderICDInterfaceVersion"))(version);
}

void *vk_icdGetPhysicalDeviceProcAddr(void *instance, const char *name) {
    return ((Lookup *)real("vk_icdGetPhysicalDeviceProcAddr"))(instance, name);
}
