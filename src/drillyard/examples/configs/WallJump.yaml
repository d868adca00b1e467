behaviors:
  BigWallJump:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.002
      beta: 0.01
    network_settings:
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic: {gamma: 0.97}
    time_horizon: 32
    max_steps: 60000
    summary_freq: 6000
  SmallWallJump:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.002
      beta: 0.01
    network_settings:
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic: {gamma: 0.97}
    time_horizon: 32
    max_steps: 60000
    summary_freq: 6000
environment_parameters:
  big_wall_height:
    curriculum:
      - name: Low
        completion_criteria: {measure: reward, behavior: BigWallJump, threshold: 0.6, min_lesson_length: 100}
        value:
          sampler_type: uniform
          sampler_parameters: {min_value: 0.5, max_value: 2.5}
      - name: Mixed
        completion_criteria: {measure: reward, behavior: BigWallJump, threshold: 0.6, min_lesson_length: 100}
        value:
          sampler_type: uniform
          sampler_parameters: {min_value: 2.0, max_value: 3.6}
      - name: High
        value: 3.6
env_settings:
  num_areas: 32
