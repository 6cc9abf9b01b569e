- tool: get_user
  error: invalid_parameters
