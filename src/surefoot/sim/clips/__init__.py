"""Motion clips: reading them as people have them, and finding what is wrong with them."""
