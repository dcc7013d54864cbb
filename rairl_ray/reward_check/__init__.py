"""`rairl reward check`: does a saved reward teach a new agent?"""
