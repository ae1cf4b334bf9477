"""`artbench audit`: what is wrong with a task's images and labels."""
