"""The default trainer: collocation at Radau points, with the hidden weights frozen."""
