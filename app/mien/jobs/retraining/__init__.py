"""The retraining job: fits a model on a gallery, and validates it against the active model."""
