"""What users write: recipes, learners, tracks, scripts, grids and checks. It trains nothing."""
