"""Finding the zeros of the event functions g(t, u(t)). `search` is the place to start reading."""
