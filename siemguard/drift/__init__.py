"""Has this site's traffic changed?"""
