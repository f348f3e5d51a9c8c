"""Drives pygame's windows as a person would: by events, and by what is shown."""

import time

import pygame


def press(name):
    pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.key.key_code(name)))


def release(name):
    pygame.event.post(pygame.event.Event(pygame.KEYUP, key=pygame.key.key_code(name)))


def tap(*names):
    for name in names:
        press(name)
        release(name)


def post(kind, **fields):
    pygame.event.post(pygame.event.Event(kind, **fields))


def until(condition):
    """For `yield from` in a script. The deadline only keeps a broken test from hanging."""
    deadline = time.monotonic() + 120
    while not condition(shown := (yield)):
        assert time.monotonic() < deadline
    return shown


def follow(monkeypatch, script, owner, method):
    """Resumes the generator after each drawing, with that method's last argument. Returns a list, filled at its end."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    draw, ended = getattr(owner, method), []
    next(script)

    def draw_and_go_on(*arguments):
        draw(*arguments)
        try:
            script.send(arguments[-1])
        except StopIteration:
            ended.append(True)

    monkeypatch.setattr(owner, method, draw_and_go_on)
    return ended
