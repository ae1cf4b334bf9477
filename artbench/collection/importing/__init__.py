"""`artbench import`: a folder of photographs and a catalogue export become a task."""
