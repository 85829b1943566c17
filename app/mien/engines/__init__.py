"""Recognition engines: each fits a model that encodes crops as templates, behind the protocols in `base`."""
