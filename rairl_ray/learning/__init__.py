"""Networks, losses, replay and sampling. Every weight has a leading member axis."""
