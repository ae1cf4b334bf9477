"""From a task's definition to its samples, folds and decoded images."""
