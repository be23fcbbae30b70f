"""The road from a scene and labels to a model and a map."""
