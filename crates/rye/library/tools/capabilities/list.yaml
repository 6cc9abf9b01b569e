description: List the permissions that an item can ask for, what the sandbox enforces here, what is approved and what waits for approval.
effects: read
