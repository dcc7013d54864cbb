"""Networks, as functions of flat weights with a leading member axis."""
