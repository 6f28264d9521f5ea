"""The server: users, the register, routes and the page.

A request passes the `guard`, and reaches one of the `routes`. A route sees only its user's `workspace`, which is a part
of the server's `catalogue`. It reads the `register` for shipments as they stand now, and a `review` for one run.
An upload waits its turn, and `intake` runs its job, keeps its files in the `store` and enters it in the register.
"""
