"""mip-NeRF 360 and Zip-NeRF by their naive formulas in f64, for the settings that no recorded case has.

A layer or a table is drawn at random when it is first used, so one render also makes the parameters.
"""

import json

import numpy as np
from conftest import TINY

BASES = json.loads((TINY / "multinerf/tables.json").read_text())["bases"]


class Reference:
    """`gin` maps each binding's key to its value, as Python. A reference is a string that starts with `@`."""

    def __init__(self, gin, step):
        self.gin, self.step, self.params, self.random = gin, step, {}, np.random.default_rng(0)
        self.is_zip = "Model.sampling_strategy" in gin

    def part(self, name):
        return {key.split(".")[1]: value for key, value in self.gin.items() if key.startswith(name + ".")}

    def tensor(self, path, shape, scale):
        tree = self.params
        for key in path[:-1]:
            tree = tree.setdefault(key, {})
        return tree.setdefault(path[-1], (scale * self.random.uniform(-1, 1, shape)).astype("f4"))

    def dense(self, path, x, width):
        kernel = self.tensor([*path, "kernel"], (x.shape[-1], width), (6 / x.shape[-1]) ** 0.5)
        return x @ kernel + self.tensor([*path, "bias"], width, 0.3)

    def rounds(self):
        model = self.part("Model")
        if self.is_zip:
            for i, j, n in model["sampling_strategy"]:
                mlp, grid = model["mlp_params_per_level"][i], model["grid_params_per_level"][j]
                yield f"MLP_{i}", self.part("MLP") | mlp, (f"grid_{j}", self.part("HashEncoding") | grid), n
            return
        proposer = "NerfMLP" if model.get("single_mlp") else "PropMLP"
        for _ in range(model.get("num_levels", 3) - 1):
            yield f"{proposer}_0", self.part(proposer), None, model["num_prop_samples"]
        yield "NerfMLP_0", self.part("NerfMLP"), None, model["num_nerf_samples"]

    def trace(self, origin, direction, view, radius):
        """Returns a ray's colour, opacity, and geometric mean of `t`."""
        model, s, weights, product = self.part("Model"), np.array([0.0, 1.0]), np.ones(1), 1
        slope, done = model.get("anneal_slope", 10), self.step / self.gin["Config.max_steps"]
        for level, (name, mlp, grid, n) in enumerate(self.rounds()):
            widening = model.get("dilation_bias", 0.0025) + model.get("dilation_multiplier", 0.5) / product
            if level > 0 and widening > 0 and not self.is_zip:
                s, weights = dilate(s, weights, widening)
            weights = np.maximum(weights + model.get("resample_padding", 0), 1.2e-38 * self.is_zip)
            weights = (np.diff(s) > 0) * weights ** (slope * done / ((slope - 1) * done + 1) if slope else 1)
            s, product = draw(s, weights, n), product * n
            t = distances(s, model.get("raydist_fn"), self.gin["Config.near"], self.gin["Config.far"])
            mean, covariance = gaussians(origin, direction, radius, t, model.get("ray_shape", "cone"))
            if grid:
                features = self.multisample(mlp, *grid, *hexagons(origin, direction, radius, t))
                is_inside = abs(warp(mlp, mean)).max(-1) < grid[1].get("bbox_scaling", 2)
            else:
                features, is_inside = project(mlp, mean, covariance * (not model.get("disable_integration"))), True
            density, rgb = self.network(name, mlp, features, view)
            depths = density * is_inside * np.diff(t) * np.linalg.norm(direction)
            depths[-1] = np.inf if model.get("opaque_background") else depths[-1]
            weights = -np.expm1(-depths) * np.exp(-np.append(0, np.cumsum(depths[:-1])))
        opacity, background = weights.sum(), np.mean(model.get("bg_intensity_range", 1))
        mean_t = np.exp(weights @ np.log((t[1:] + t[:-1]) / 2) / max(opacity, 1e-30))
        return *(weights @ rgb + (1 - opacity) * background), opacity, mean_t

    def network(self, name, mlp, features, view):
        names = ([name, f"Dense_{index}"] for index in range(99))

        def stack(inputs, depth, width, skip):
            x = inputs
            for index in range(depth):
                x = np.maximum(self.dense(next(names), x, width), 0)
                x = np.hstack([x, inputs]) if index > 0 and index % skip == 0 else x
            return x

        x = stack(features, mlp["net_depth"], mlp["net_width"], mlp.get("skip_layer", 4))
        raw = self.dense(next(names), x, 1)[:, 0] + mlp.get("density_bias", -1)
        density = np.exp(raw) if mlp.get("density_activation") == "@math.safe_exp" else np.logaddexp(raw, 0)
        if mlp.get("disable_rgb"):
            return density, None
        angles = np.outer(2.0 ** np.arange(mlp.get("deg_view", 4)), view).ravel()
        code = np.zeros(self.gin.get("Model.num_glo_features", 0))
        for index, width in enumerate(mlp.get("glo_mlp_arch", ())):
            code = self.dense([name, f"GLO_MLP_{index}"], code, width)
            code /= 1 + np.exp(-code)
        shared = np.tile(np.concatenate([view, np.sin(angles), np.cos(angles), code]), (len(x), 1))
        x = np.hstack([self.dense(next(names), x, mlp["bottleneck_width"]), shared])
        x = stack(x, mlp.get("net_depth_viewdirs", 1), mlp["net_width_viewdirs"], mlp.get("skip_layer_dir", 4))
        raw = mlp.get("rgb_premultiplier", 1) * self.dense(next(names), x, 3) + mlp.get("rgb_bias", 0)
        padding = mlp.get("rgb_padding", 0.001)
        return density, (1 + 2 * padding) / (1 + np.exp(-raw)) - padding

    def multisample(self, mlp, name, grid, points, spreads):
        half, size, gain = grid.get("bbox_scaling", 2), grid["hash_map_size"], grid.get("precondition_scaling", 10)
        length = np.maximum(np.linalg.norm(points, axis=-1), 1) if "warp_fn" in mlp else 1
        sigma = mlp["unscented_scale_mult"] * spreads * (2 * length - 1) ** (2 / 3) / length**2 / (2 * half)
        ends, n_features, features = [grid["min_grid_size"], grid["max_grid_size"]], grid.get("num_features", 2), []
        n_levels = 1 + round(grid.get("scale_supersample", 2) * np.log2(ends[1] / ends[0]))
        for side in np.round(np.geomspace(*ends, n_levels)).astype(int):
            kind, shape = ("grid", [side] * 3) if side**3 <= size else ("hash", [size])
            table = self.tensor([name, f"{kind}_{side:0{len(str(ends[1]))}}"], [*shape, n_features], 1 / gain)
            at, blended = (warp(mlp, points) + half) / (2 * half) * side - 0.5, 0
            for corner in np.ndindex(2, 2, 2):
                vertex = np.floor(at).astype(int) + corner
                x, y, z = np.moveaxis(vertex, -1, 0)
                if kind == "grid":
                    entry = table[x % side, y % side, z % side] * ((vertex >= 0) & (vertex < side)).all(-1)[..., None]
                else:
                    entry = table[(x ^ 19349663 * y ^ 83492791 * z) % 2**32 % size]
                blended = blended + (1 - abs(at - vertex)).prod(-1, keepdims=True) * entry
            kept = np.sqrt(-np.expm1(-1 / (2 * np.pi * (sigma * side) ** 2)))[..., None]
            features.append((kept * blended).mean(1))
            if grid.get("append_scale", True):
                least = grid.get("hash_init_range", 1e-4) / gain
                features.append((2 * kept - 1).mean(1) * np.sqrt(least**2 + np.mean(table**2)))
        return gain * np.hstack(features)


def dilate(s, weights, widening):
    starts, ends = s[:-1] - widening, s[1:] + widening
    edges = np.sort(np.concatenate([s, starts, ends])).clip(0, 1)
    covers = (starts <= edges[:-1, None]) & (edges[:-1, None] < ends)
    wide = np.diff(edges) * (covers * weights / np.maximum(np.diff(s), 1e-14)).max(1)
    return edges[1:-1], (wide / wide.sum())[1:-1]


def draw(s, weights, n):
    cdf = np.append(0, np.cumsum(weights) / weights.sum())
    centres = np.interp(np.linspace(0.5 / n, 1 - 0.5 / n - 2**-23, n), cdf, s)
    inner = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - inner[0]], inner, [2 * centres[-1] - inner[-1]]]).clip(0, 1)


def distances(s, curve, near, far):
    if isinstance(curve, tuple):
        power, knee = curve[2]["p"], abs(curve[2]["p"] - 1) / curve[2]["premult"]
        forward, back = lambda t: (t / knee + 1) ** power, lambda y: knee * (y ** (1 / power) - 1)
    elif curve == "piecewise":
        forward, back = lambda t: t / 2 if t < 1 else 1 - 0.5 / t, lambda y: np.where(y < 0.5, 2 * y, 0.5 / (1 - y))
    else:
        forward = back = (lambda x: 1 / x) if curve else (lambda x: x)
    return back(s * forward(far) + (1 - s) * forward(near))


def gaussians(origin, d, radius, t, shape):
    m, h = (t[1:] + t[:-1]) / 2, np.diff(t) / 2
    centre, along, across, denominator = m, h**2 / 3, np.full_like(m, radius**2 / 4), 3 * m**2 + h**2
    if shape == "cone":
        centre = m + 2 * m * h**2 / denominator
        along = along - 4 * h**4 * (12 * m**2 - h**2) / (15 * denominator**2)
        across = radius**2 * (m**2 / 4 + 5 * h**2 / 12 - 4 * h**4 / (15 * denominator))
    sideways = np.eye(3) - np.outer(d, d) / (d @ d)
    return origin + np.outer(centre, d), np.multiply.outer(along, np.outer(d, d)) + np.multiply.outer(across, sideways)


def warp(mlp, x):
    length = np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1)
    return (2 - 1 / length) * x / length if "warp_fn" in mlp else x


def project(mlp, mean, covariance):
    step = 1e-6 * np.maximum(np.linalg.norm(mean, axis=-1, keepdims=True), 1)
    jacobian = np.stack([(warp(mlp, mean + step * e) - warp(mlp, mean - step * e)) / (2 * step) for e in np.eye(3)], -1)
    basis = np.array(BASES[f"{mlp.get('basis_shape', 'icosahedron')} {mlp.get('basis_subdivisions', 2)}"])
    variance = np.einsum("bi,nij,njk,nlk,bl->nb", basis, jacobian, covariance, jacobian, basis)
    scales = 2.0 ** np.arange(mlp.get("min_deg_point", 0), mlp["max_deg_point"])
    angles = np.hstack([scale * warp(mlp, mean) @ basis.T for scale in scales])
    damping = np.hstack([np.exp(-0.5 * scale**2 * variance) for scale in scales])
    return np.hstack([damping * np.sin(angles), damping * np.cos(angles)])


def hexagons(origin, d, radius, t):
    t0, t1 = t[:-1, None], t[1:, None]
    m, h = (t0 + t1) / 2, (t1 - t0) / 2
    reach = 3 / 7**0.5 * np.linspace(-1, 1, 6) * np.sqrt((h**2 - m**2) ** 2 + 4 * m**4)
    along = t0 + h / (3 * m**2 + h**2) * (t1**2 + 2 * m**2 + reach)
    even = 60 * np.array([0, 2, 4, 3, 5, 1])
    angles = np.radians([even[::-1] + 30 if index % 2 else even for index in range(len(m))])[..., None]
    first = np.cross(d, [0, 0, 1])
    first, second = (it / np.linalg.norm(it) for it in (first, np.cross(d, first)))
    spreads = radius * along / 2**0.5
    offsets = spreads[..., None] * (np.cos(angles) * first + np.sin(angles) * second)
    return origin + along[..., None] * d + offsets, spreads
