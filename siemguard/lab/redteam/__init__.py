"""`siemguard redteam`: the two agents of "Adapting Under Fire", against one's own model.

Packets are changed as decoded headers in memory. None is ever written out or sent.
"""
