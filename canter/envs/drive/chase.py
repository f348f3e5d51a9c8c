"""Rendering for people: the car from behind, with what its camera sees and where it is on the track."""

import numpy as np
import pybullet
from PIL import Image, ImageDraw

from canter.envs.drive.car import Car, CarState
from canter.envs.drive.lens import Lens
from canter.envs.drive.scenery import Scenery

WIDTH, HEIGHT, MARGIN, MAP_SIZE = 480, 360, 8, 84
BEHIND, NEAR, FAR = 3.2, 1.0, 10.0
CAR_BOX = (180, 205, 300, 335)  # the only part of the image that PyBullet has to draw
OVERSAMPLING = 2


class ChaseView:
    def __init__(self) -> None:
        self._lens = Lens((WIDTH, HEIGHT), focal_length=330, horizon=110, height=1.7)

    def show(self, scenery: Scenery, car: Car, state: CarState, light: list[int], seen: np.ndarray) -> np.ndarray:
        eye = state.position - BEHIND * state.heading
        image = self._lens.look(scenery, eye, state.heading)
        self._paint_car(image, car, eye, state.heading)
        image = image.point(light)
        draw = ImageDraw.Draw(image, "RGBA")
        draw.rectangle((MARGIN - 2, MARGIN - 2, MARGIN + seen.shape[1] + 1, MARGIN + seen.shape[0] + 1), "white")
        image.paste(Image.fromarray(seen), (MARGIN, MARGIN))
        _paint_map(draw, scenery.track.points, state.position)
        return np.array(image)

    def _paint_car(self, image: Image.Image, car: Car, eye: complex, heading: complex) -> None:
        lens, (left, top, right, bottom) = self._lens, CAR_BOX
        shadow = [
            (WIDTH / 2 + side * lens.focal_length / depth, lens.horizon + lens.height * lens.focal_length / depth)
            for depth, side in (
                (BEHIND - 0.6, -0.36),
                (BEHIND + 0.55, -0.36),
                (BEHIND + 0.55, 0.4),
                (BEHIND - 0.6, 0.4),
            )
        ]
        ImageDraw.Draw(image, "RGBA").polygon(shadow, (0, 0, 20, 90))
        edges = np.array([left - WIDTH / 2, right - WIDTH / 2, lens.horizon - bottom, lens.horizon - top])
        source, target = ((point.real, point.imag, lens.height) for point in (eye, eye + heading))
        width, height, rgba, _, bodies = car.bullet.getCameraImage(
            OVERSAMPLING * (right - left),
            OVERSAMPLING * (bottom - top),
            pybullet.computeViewMatrix(source, target, (0, 0, 1)),
            pybullet.computeProjectionMatrix(*edges * NEAR / lens.focal_length, NEAR, FAR),
            lightDirection=(0.3, 0.2, 1),
            lightAmbientCoeff=0.6,
            lightDiffuseCoeff=0.4,
            lightSpecularCoeff=0.0,
            renderer=pybullet.ER_TINY_RENDERER,
        )
        pixels = np.array(rgba, np.uint8).reshape(height, width, 4)
        pixels[..., 3] = 255 * (np.reshape(bodies, (height, width)) >= 0)
        sprite = Image.fromarray(pixels).reduce(OVERSAMPLING)
        image.paste(sprite, (left, top), sprite)


def _paint_map(draw: ImageDraw.ImageDraw, road: np.ndarray, car: complex) -> None:
    centre, scale = complex(WIDTH - MARGIN - MAP_SIZE / 2, MARGIN + MAP_SIZE / 2), 0.44 * MAP_SIZE / np.abs(road).max()
    draw.circle((centre.real, centre.imag), MAP_SIZE / 2, (0, 0, 0, 110))
    *line, dot = ((point.real, point.imag) for point in centre + scale * np.array([*road[::7], road[0], car]).conj())
    draw.line(line, "white", width=2, joint="curve")
    draw.circle(dot, 3.5, (235, 50, 40))
