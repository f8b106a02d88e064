"""Does it do MuJoCo Playground's jobs?"""
