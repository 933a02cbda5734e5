"""Policy models, which map observations to actions, and their observation normaliser."""
