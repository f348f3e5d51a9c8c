# The skills of pick_place.yml, aimed more closely. The env observes a second cube, so they need models of their own.
env: StackBullet-v0
commit_for: 10
goal_tolerance: 0.015
skills:
  reach:  # move the open gripper to an offset from the cube
    run: pick_place_runs/reach.zip
    parameters:
      x: {low: -0.1, high: 0.1, spread: 0.02}
      y: {low: -0.1, high: 0.1, spread: 0.02}
      z: {low: 0.0, high: 0.15, spread: 0.02}
    aim: canter.skills.pick_place:above_the_cube
    observation: canter.skills.pick_place:reach_observation
    action: canter.skills.pick_place:with_open_fingers
    stop: canter.skills.pick_place:has_reached
    memory_inputs: ["observation_[6789]", parameter_*]
  grasp:  # lift the cube so far off the table
    run: pick_place_runs/grasp.zip
    parameters:
      height: {low: 0.05, high: 0.08}
    observation: canter.skills.pick_place:grasp_observation
    stop: canter.skills.pick_place:has_grasped
    memory_inputs: ["observation_[56789]", parameter_*]
  transfer:  # carry it to a place
    run: pick_place_runs/transfer.zip
    parameters:
      x: {low: -0.16, high: 0.16, spread: 0.005}
      y: {low: -0.16, high: 0.16, spread: 0.005}
      z: {low: 0.02, high: 0.23, spread: 0.005}
    aim: canter.skills.pick_place:at_the_goal
    observation: canter.skills.pick_place:transfer_observation
    action: canter.skills.pick_place:with_closed_fingers
    stop: canter.skills.pick_place:has_transferred
    memory_inputs: [achieved_goal_*, parameter_*]
