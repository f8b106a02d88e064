"""Does the manual hold?"""
