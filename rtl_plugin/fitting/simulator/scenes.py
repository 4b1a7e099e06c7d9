"""Object motion: pedestrians, dancers, players and cars on a ground plane; belts, balls and swarms in the image plane.

Each `simulate_*` function returns (frames, objects, 4) centers and sizes in pixels, NaN for an absent object.
"""

import numpy as np

from .ground_plane import FRAME_HEIGHT, FRAME_WIDTH, PERSON_HEIGHT_METERS, GroundPlaneCamera
from .random_process import RandomProcess


def simulate_pedestrians(random: RandomProcess) -> np.ndarray:
    """Groups of one to three people stand, walk or run along a street."""
    rng = random.rng
    is_elevated = random.draw_bool(0.45)
    max_person_height = random.draw_log_uniform(70, 300) if is_elevated else random.draw_log_uniform(200, 800)
    camera = GroundPlaneCamera.draw_camera(random, is_elevated, max_person_height, random.draw_log_uniform(2, 7))
    group_count = round(random.draw_log_uniform(1, 40) * (1 + random.times[-1] / 40))

    street_angles = rng.uniform(0, np.pi) + np.pi * rng.integers(2, size=group_count)
    mean_angles = street_angles + rng.normal(0, random.draw_log_uniform(0.1, 2), group_count)
    angles = mean_angles + random.draw_log_uniform(0.05, 0.9) * random.draw_smooth_noise((group_count,), 3)
    mean_speeds = rng.normal(1.25, 0.3, group_count)
    speeds = np.maximum(
        mean_speeds + random.draw_log_uniform(0.1, 0.6) * random.draw_smooth_noise((group_count,), 3), 0
    )
    speeds *= rng.choice([0, 1, 2.5], group_count, p=[0.2, 0.75, 0.05])
    velocities = speeds[..., None] * _compute_directions(angles)
    if not is_elevated and random.draw_bool(0.4):  # The camera moves forward.
        velocities = velocities - [0, random.draw_log_uniform(0.6, 4)]

    group_indices = np.arange(group_count).repeat(rng.choice([1, 2, 3], group_count, p=[0.7, 0.23, 0.07]))
    person_count = len(group_indices)
    paths = _integrate_paths(random, camera.draw_positions(random, group_count), velocities)[:, group_indices]
    paths[..., 0] += 0.65 * (np.arange(person_count) - group_indices.searchsorted(group_indices))
    paths += rng.normal(0, 0.2, (person_count, 2)) + 0.05 * random.draw_smooth_noise((person_count, 2), 1.5)
    aspect_ratio = random.draw_log_uniform(0.3, 0.42)
    sizes = _draw_body_sizes(random, person_count, aspect_ratio, random.draw_log_uniform(0.03, 0.12), 0.3)
    return camera.project_boxes(paths, sizes)


def simulate_dancers(random: RandomProcess) -> np.ndarray:
    """People oscillate around their positions in a formation, which changes every few seconds."""
    count = round(random.draw_log_uniform(1, 24) + random.rng.integers(3))
    camera = GroundPlaneCamera.draw_camera(
        random, random.draw_bool(0.15), random.draw_log_uniform(250, 750), random.draw_log_uniform(1.2, 2.2)
    )
    width_fraction = random.draw_log_uniform(0.25, 0.8)
    formation_seconds = random.draw_log_uniform(3.5, 10)
    formations: list[np.ndarray] = []
    for _ in range(int(random.times[-1] / formation_seconds) + 3):
        positions = camera.draw_positions(random, count, width_fraction)
        is_moved = random.rng.random((count, 1)) < 0.6
        formations.append(np.where(is_moved, positions, formations[-1] if formations else positions))

    phases = random.times[:, None] / formation_seconds + random.rng.uniform(0, 0.2, count)
    origins = np.array(formations)[phases.astype(int), np.arange(count)]
    destinations = np.array(formations)[phases.astype(int) + 1, np.arange(count)]
    progress = np.minimum(phases % 1 * formation_seconds / random.draw_log_uniform(2, 3.5), 1)[..., None]
    paths = origins + (destinations - origins) * progress**2 * (3 - 2 * progress)
    beat_seconds = random.draw_log_uniform(0.2, 0.7)
    for min_amplitude, max_amplitude, time_constant in ((0.02, 0.1, beat_seconds), (0.04, 0.25, 1)):
        amplitude = random.draw_log_uniform(min_amplitude, max_amplitude)
        shared_motion = random.draw_smooth_noise((1, 2), time_constant)
        paths += amplitude * (shared_motion + random.draw_smooth_noise((count, 2), time_constant))
    aspect_ratio = random.draw_log_uniform(0.36, 0.52)
    sizes = _draw_body_sizes(random, count, aspect_ratio, random.draw_log_uniform(0.12, 0.3), beat_seconds)
    jump_heights = 0.1 * np.maximum(random.draw_smooth_noise((count,), beat_seconds) - 1.3, 0)
    return camera.project_boxes(paths, sizes, jump_heights)


def simulate_players(random: RandomProcess) -> np.ndarray:
    """People run on a field, partly as a team, under an elevated camera."""
    count = round(random.draw_log_uniform(2, 24))
    turn_seconds = random.draw_log_uniform(1, 3)
    camera = GroundPlaneCamera.draw_camera(
        random, True, random.draw_log_uniform(70, 260), random.draw_log_uniform(1.4, 2.2)
    )
    amplitude = random.draw_log_uniform(0.7, 2) * turn_seconds
    individual_motion = random.draw_smooth_noise((count, 2), turn_seconds)
    offsets = amplitude * (individual_motion + random.draw_smooth_noise((1, 2), 2 * turn_seconds))
    sizes = _draw_body_sizes(random, count, 0.42, random.draw_log_uniform(0.12, 0.28), 0.2)
    return camera.project_boxes(camera.draw_positions(random, count, 0.7) + offsets, sizes)


def simulate_cars(random: RandomProcess) -> np.ndarray:
    """Cars park or drive in five lanes, seen from the roadside or from a moving car."""
    rng = random.rng
    is_camera_driving = random.draw_bool(0.55)
    is_elevated = not is_camera_driving and random.draw_bool(0.8)
    camera = GroundPlaneCamera.draw_camera(
        random, is_elevated, random.draw_log_uniform(120, 400), random.draw_log_uniform(4, 10)
    )
    count = round(random.draw_log_uniform(1, 20) * (1 + random.times[-1] / 10))
    road_angle = np.pi / 2 if is_camera_driving or random.draw_bool(0.4) else rng.uniform(0, np.pi)
    road_direction = _compute_directions(np.array(road_angle))
    road_normal = _compute_directions(np.array(road_angle + np.pi / 2))
    lanes = rng.integers(-2, 3, count)
    traffic_speed = random.draw_log_uniform(4, 22) * np.maximum(1 + 0.3 * random.draw_smooth_noise((1,), 6), 0)
    speeds = traffic_speed * np.array([0, -1, 1, 1, 0])[lanes + 2] * (1 + 0.1 * rng.standard_normal(count))

    center = np.array([0, (camera.min_depth + camera.max_depth) / 2])
    distances = rng.uniform(-0.5, 0.5, (count, 1)) * (camera.max_depth - camera.min_depth)
    positions = center + 3.5 * lanes[:, None] * road_normal + distances * road_direction
    velocities = (speeds - is_camera_driving * traffic_speed)[..., None] * road_direction
    paths = _integrate_paths(random, positions, velocities) + 0.2 * random.draw_smooth_noise((count, 2), 3)
    x, depth = np.moveaxis(paths, -1, 0)
    side_fraction = np.abs(np.sin(np.arctan2(np.abs(depth), x) - road_angle))  # Visible fraction of a car's length.
    widths = 1.8 * np.sqrt(1 - side_fraction**2) + 4.2 * side_fraction
    sizes = np.stack([widths, np.full(widths.shape, 1.5)], -1)
    return camera.project_boxes(paths, sizes * np.exp(rng.normal(0, [0.1, 0.15], (count, 2))))


def simulate_belt(random: RandomProcess) -> np.ndarray:
    """Similar items pass on a conveyor belt in one or two rows, densely or one at a time."""
    rng = random.rng
    size = random.draw_log_uniform(50, 300) * np.exp(rng.normal(0, 0.2, 2))
    scale = size.max()
    angle = rng.choice([0, np.pi, np.pi / 2, -np.pi / 2, rng.uniform(0, 2 * np.pi)])
    direction = _compute_directions(np.array(angle))
    normal = _compute_directions(np.array(angle + np.pi / 2))
    spacing = scale * (random.draw_log_uniform(1.1, 3) if random.draw_bool(0.75) else random.draw_log_uniform(3, 25))
    speed = min(scale * random.draw_log_uniform(1, 25), min(0.45 * spacing, 1.2 * scale) / random.frame_interval)
    speeds = speed * np.maximum(1 + random.draw_log_uniform(0.01, 0.4) * random.draw_smooth_noise((), 4), 0)
    distances = speeds.cumsum() * random.frame_interval

    count = int((distances[-1] + FRAME_WIDTH) / spacing) + 1
    offsets = FRAME_WIDTH / 2 * rng.choice([-1, 1]) - spacing * np.arange(count)
    offsets += rng.normal(0, random.draw_log_uniform(0.003, 0.2) * (spacing - scale), count)
    row_count = rng.integers(1, 3 if spacing > 150 else 2)
    first_row = (offsets + distances[:, None])[..., None] * direction + [FRAME_WIDTH / 2, FRAME_HEIGHT / 2]
    rows = [
        first_row + (row_index * 1.3 * scale) * normal + row_index * spacing * rng.random() * direction
        for row_index in range(row_count)
    ]
    centers = np.concatenate(rows, 1)
    sizes = size * np.exp(rng.normal(0, random.draw_log_uniform(0.005, 0.15), (centers.shape[1], 1)))
    return np.concatenate([centers, np.broadcast_to(sizes, centers.shape)], -1)


def simulate_balls(random: RandomProcess) -> np.ndarray:
    """Small objects bounce vertically and reverse horizontally, as in a rally."""
    rng = random.rng
    count = rng.choice([1, 1, 2, 4])
    size = random.draw_log_uniform(14, 60)
    times = random.times[:, None]
    periods = np.maximum(rng.uniform(0.4, 2, count), 8 * random.frame_interval)
    max_speeds = size * np.minimum(4.5 / random.frame_interval, 140) * rng.uniform(0.1, 1, count)
    bounce_phases = (times / periods + rng.random(count)) % 1
    altitudes = np.minimum(max_speeds * periods, 4 * FRAME_HEIGHT) * bounce_phases * (1 - bounce_phases)
    y = FRAME_HEIGHT * rng.uniform(0.6, 0.95, count) - altitudes
    court_widths = FRAME_WIDTH * rng.uniform(0.3, 1.2, count)
    rally_phases = (times * max_speeds * rng.uniform(0.1, 0.7, count) / court_widths + rng.uniform(0, 2, count)) % 2
    x = FRAME_WIDTH / 2 + court_widths * (np.abs(rally_phases - 1) - 0.5)
    return np.stack([x, y, np.full(x.shape, size), np.full(x.shape, size)], -1)


def simulate_swarm(random: RandomProcess) -> np.ndarray:
    """Birds, fish, insects, or any objects seen from above, move with partly shared velocities."""
    rng = random.rng
    count = round(random.draw_log_uniform(1, 45))
    size = random.draw_log_uniform(20, 220)
    speed = min(size * random.draw_log_uniform(0.2, 7), size / random.frame_interval, 500)
    turn_seconds = random.draw_log_uniform(0.5, 6)
    coherence = rng.uniform(0, 1)
    shared_motion = coherence * random.draw_smooth_noise((1, 2), 2 * turn_seconds)
    velocities = speed * (shared_motion + (1.1 - coherence) * random.draw_smooth_noise((count, 2), turn_seconds))
    velocities *= rng.random((count, 1)) > 0.15
    frame_center = np.array([FRAME_WIDTH, FRAME_HEIGHT]) / 2
    frame_fraction = min(size * count**0.5 * random.draw_log_uniform(0.8, 6) / FRAME_WIDTH, 1)
    paths = _integrate_paths(random, frame_center * (1 + frame_fraction * rng.uniform(-1, 1, (count, 2))), velocities)
    log_sizes = rng.normal(0, 0.35, 2) + rng.normal(0, random.draw_log_uniform(0.03, 0.3), (count, 1))
    amplitude = random.draw_log_uniform(0.01, 0.25)
    deformation = amplitude * random.draw_smooth_noise((count, 2), random.draw_log_uniform(0.1, 1.5))
    return np.concatenate([paths, size * np.exp(log_sizes + deformation)], -1)


def simulate_slow_objects(random: RandomProcess) -> np.ndarray:
    """A few objects of any aspect ratio are stationary or drift."""
    rng = random.rng
    count = round(random.draw_log_uniform(1, 6))
    is_upright = rng.random(count) < rng.choice([0, 0.5, 1])
    shapes = np.column_stack([np.where(is_upright, 0.4, np.exp(rng.uniform(-1.2, 1.3, count))), np.ones(count)])
    scales = random.draw_log_uniform(60, 350) * np.exp(rng.normal(0, 0.15, (count, 1)))
    sizes = scales * shapes / shapes.max(1, keepdims=True)
    is_moving = rng.random((count, 1)) < rng.choice([0, 0.5, 1])
    speed = sizes.max() * random.draw_log_uniform(0.01, 0.8)
    velocities = speed * random.draw_smooth_noise((count, 2), 8) * [1, 0.3] * is_moving
    paths = _integrate_paths(random, rng.uniform(0.1, 0.9, (count, 2)) * [FRAME_WIDTH, FRAME_HEIGHT], velocities)
    return np.concatenate([paths, np.broadcast_to(sizes, paths.shape)], -1)


def _integrate_paths(random: RandomProcess, positions: np.ndarray, velocities: np.ndarray) -> np.ndarray:
    """Return (frames, N, 2) paths with `velocities`, each passing through its row of `positions` in a random frame."""
    paths = velocities.cumsum(0) * random.frame_interval
    frame_indices = random.rng.integers(random.frame_count, size=len(positions))
    return paths - paths[frame_indices, np.arange(len(positions))] + positions


def _draw_body_sizes(
    random: RandomProcess, count: int, aspect_ratio: float, pose_amplitude: float, time_constant: float
) -> np.ndarray:
    """Return (frames, count, 2) sizes in meters of people who spread their arms and crouch, partly in synchrony."""
    rng = random.rng
    heights = rng.normal(PERSON_HEIGHT_METERS, 0.09, count) * np.where(rng.random(count) < 0.04, 0.7, 1)
    synchrony = rng.uniform(0, 0.9)
    shared_poses = synchrony * random.draw_smooth_noise((1, 2), time_constant)
    poses = shared_poses + np.sqrt(1 - synchrony**2) * random.draw_smooth_noise((count, 2), time_constant)
    arm_spread, crouch = np.moveaxis(poses + 0.6 * random.draw_smooth_noise((count, 2), 6 * time_constant), -1, 0)
    widths = heights * aspect_ratio * np.exp(rng.normal(0, 0.1, count) + pose_amplitude * arm_spread)
    return np.stack([widths, heights * np.exp(-0.3 * pose_amplitude * np.logaddexp(0, 2 * crouch - 1))], -1)


def _compute_directions(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], -1)
