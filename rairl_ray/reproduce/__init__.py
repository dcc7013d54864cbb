"""The experiments of Jeon et al. (2021), as `rairl reproduce` runs them."""
