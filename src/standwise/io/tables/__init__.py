"""Users' sheets: plots, tree lists and tables by species."""
