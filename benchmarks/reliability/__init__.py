"""Does it finish what it starts?"""
