description: List the permissions that an item can ask for, what the sandbox enforces here, what is approved, what waits for approval, and which extensions provide each capability tag.
effects: read
