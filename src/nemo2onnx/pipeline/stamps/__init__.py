"""Small files that change when a stage's code or outside inputs do, so that DVC runs the stage again."""
