behaviors:
  CartPole-v1:
    trainer_type: ppo
    max_steps: 100_000
    summary_freq: 10_000
    time_horizon: 32
    hyperparameters: {batch_size: 256, buffer_size: 512, num_epoch: 10, learning_rate: 0.002, beta: 0.0, lambd: 0.8}
    network_settings: {hidden_units: 64, normalize: true}
    reward_signals:
      extrinsic: {gamma: 0.98, strength: 0.1}
env_settings:
  num_areas: 16
