"""How good are the policies?"""
