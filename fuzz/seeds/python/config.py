"""A config with the keys that JNeRF reads."""
exp_name = "Car"
kind = 'Nerf' + 'Dataset'
dataset = dict(
    train=dict(type=kind, root_dir='data/' + exp_name, aabb_scale=None),
    test={'type': kind, 'sizes': (800, 800)},
)
model = dict(type='NGPNetworks')
hash_func = "p0 ^ p1 * 19349663 ^ p2 * 83492791"
near_distance = 2e-1  # This is in the model's units.
cone_angle_constant = 1 / (1 << 8)
const_dt = True
