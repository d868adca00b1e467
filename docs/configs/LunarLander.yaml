behaviors:
  LunarLander-v3:
    trainer_type: ppo
    max_steps: 400_000
    summary_freq: 40_000
    time_horizon: 128
    hyperparameters: {batch_size: 256, buffer_size: 2048, num_epoch: 8, learning_rate: 0.002, beta: 0.005, lambd: 0.95}
    network_settings: {hidden_units: 64, normalize: true}
    reward_signals:
      extrinsic: {gamma: 0.995, strength: 0.02}
env_settings:
  num_areas: 16
