# How a person drives each env in `canter teleop` and `train --teleop`. docs/driving.md explains the fields.

DriveBullet-v0:
  actions:
    - &steering {name: steering, less: left, more: right, axis: 0, seconds: 0.5}
    - {name: throttle, more: up, rest: -1, axis: 1, invert: true, seconds: 1.0}
CarRacing-v3:
  takeover_reward: -100
  actions:
    - *steering
    - {name: gas, more: up, axis: 1, invert: true}
    - {name: brake, more: down, axis: 1}
LunarLander-v3:
  takeover_reward: -100
  actions:
    - {name: nothing}
    - {name: left engine, key: left, button: 4}
    - {name: main engine, key: up, button: 6}
    - {name: right engine, key: right, button: 5}
MountainCar-v0:
  actions:
    - {name: left, key: left, button: 4}
    - {name: nothing}
    - {name: right, key: right, button: 5}
MountainCarContinuous-v0:
  actions:
    - {name: force, less: left, more: right, axis: 0}
Pendulum-v1:
  actions:
    - {name: torque, less: left, more: right, axis: 0}
