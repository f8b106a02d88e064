"""Does the path for a GPU work?"""
