"""The rendered frame: the car from behind, with its observation and a map of the track as insets."""

import numpy as np
import pybullet
from PIL import Image, ImageDraw

from canter.envs.drive.camera import Camera
from canter.envs.drive.car import Car, CarState
from canter.envs.drive.scenery import Scenery

WIDTH, HEIGHT, MARGIN, MAP_SIZE = 480, 360, 8, 84  # pixels
BEHIND, NEAR, FAR = 3.2, 1.0, 10.0  # metres
CAR_BOX = (180, 205, 300, 335)  # the only part of the image that PyBullet has to draw
OVERSAMPLING = 2


class ChaseView:
    def __init__(self) -> None:
        self._camera = Camera((WIDTH, HEIGHT), focal_length=330, horizon=110, height=1.7)

    def show(self, scenery: Scenery, car: Car, state: CarState, light: list[int], inset: np.ndarray) -> np.ndarray:
        eye = state.position - BEHIND * state.heading
        image = self._camera.render(scenery, eye, state.heading)
        self._paint_car(image, car, eye, state.heading)
        image = image.point(light)
        draw = ImageDraw.Draw(image, "RGBA")
        draw.rectangle((MARGIN - 2, MARGIN - 2, MARGIN + inset.shape[1] + 1, MARGIN + inset.shape[0] + 1), "white")
        image.paste(Image.fromarray(inset), (MARGIN, MARGIN))
        _paint_map(draw, scenery.track.points, state.position)
        return np.array(image)

    def _paint_car(self, image: Image.Image, car: Car, eye: complex, heading: complex) -> None:
        camera = self._camera
        left, top, right, bottom = CAR_BOX
        focal = camera.focal_length
        corners = (BEHIND - 0.6, -0.36), (BEHIND + 0.55, -0.36), (BEHIND + 0.55, 0.4), (BEHIND - 0.6, 0.4)
        shadow = [(WIDTH / 2 + side * focal / z, camera.horizon + camera.height * focal / z) for z, side in corners]
        ImageDraw.Draw(image, "RGBA").polygon(shadow, (0, 0, 20, 90))
        edges = np.array([left - WIDTH / 2, right - WIDTH / 2, camera.horizon - bottom, camera.horizon - top])
        source, target = ((point.real, point.imag, camera.height) for point in (eye, eye + heading))
        rgba, bodies = car.bullet.render(
            OVERSAMPLING * (right - left),
            OVERSAMPLING * (bottom - top),
            pybullet.computeViewMatrix(source, target, (0, 0, 1)),
            pybullet.computeProjectionMatrix(*edges * NEAR / focal, NEAR, FAR),
            lightDirection=(0.3, 0.2, 1),
            lightAmbientCoeff=0.6,
            lightDiffuseCoeff=0.4,
        )
        rgba[..., 3] = np.where(bodies >= 0, 255, 0)
        sprite = Image.fromarray(rgba).reduce(OVERSAMPLING)
        image.paste(sprite, (left, top), sprite)


def _paint_map(draw: ImageDraw.ImageDraw, road: np.ndarray, car: complex) -> None:
    centre = complex(WIDTH - MARGIN - MAP_SIZE / 2, MARGIN + MAP_SIZE / 2)
    scale = 0.44 * MAP_SIZE / np.abs(road).max()
    draw.circle((centre.real, centre.imag), MAP_SIZE / 2, (0, 0, 0, 110))
    *line, dot = ((point.real, point.imag) for point in centre + scale * np.array([*road[::7], road[0], car]).conj())
    draw.line(line, "white", width=2, joint="curve")
    draw.circle(dot, 3.5, (235, 50, 40))
