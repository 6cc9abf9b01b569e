# How each client keeps its MCP servers. `src/clients.rs` says what each field means.
#
# In a path to a file, `${NAME:-else}` is a variable, `{config}` is XDG's folder of settings, and `{applications}` is
# the system's own. A relative path starts at the project, and one after a `?` counts only if its file exists.
# In a path within a file, `/` leads into a mapping.

# People copy entries from one client's file to another's, so these hold in every file.
common:
  keys:
    type: transport
    transport: transport
    transportType: transport
    command: command
    args: args
    env: env
    envFile: env_file
    cwd: cwd
    url: url
    serverUrl: url
    httpUrl: url
    headers: headers
    enabled: enabled
    disabled: disabled
    includeTools: only_tools
    enabled_tools: only_tools
    excludeTools: except_tools
    disabledTools: except_tools
    disabled_tools: except_tools
    oauth/clientId: oauth_client_id
    oauth/client_id: oauth_client_id
    auth/CLIENT_ID: oauth_client_id
    oauth/clientSecret: oauth_client_secret
    oauth/client_secret: oauth_client_secret
    auth/CLIENT_SECRET: oauth_client_secret
    oauth/scope: oauth_scopes
    oauth/scopes: oauth_scopes
    auth/scopes: oauth_scopes
    scopes: oauth_scopes
    oauth/callbackPort: oauth_callback_port
    oauth/callback_port: oauth_callback_port
    name: label
    description: label
    transport/type: transport
    transport/command: command
    transport/args: args
    transport/env: env
    transport/cwd: cwd
    transport/url: url
    transport/headers: headers
  variables:
    - '\$\{(?:env:|process\.env\.)(?<name>[^}]+)\}'
    - '\$\{(?:input:|user_config\.)(?<input>[^}]+)\}'
    - '\$\{(?<name>[A-Za-z_]\w*|/)(?::-(?<default>[^}]*))?\}'
  places:
    workspaceFolder: project
    workspaceRoot: project
    workspacePath: project
    CLAUDE_PROJECT_DIR: project
    PWD: project
    workspaceFolderBasename: project_name
    userHome: home
    HOME: home
    pathSeparator: separator
    /: separator
    CLAUDE_PLUGIN_ROOT: plugin
    extensionPath: plugin
    __dirname: plugin
    CLAUDE_PLUGIN_DATA: data
  "off":
    - {at: "projects/{project}/disabledMcpServers", spelling: "{server}"}
    - {at: "projects/{project}/disabledMcpjsonServers", spelling: "{server}"}
    - {at: disabledMcpServers, spelling: "{server}"}
    - {at: mcp/excluded, spelling: "{server}"}
    - {at: mcp/allowed, spelling: "{server}", is_allow_list: true}

clients:
  - name: claude-code
    user_files: ["${CLAUDE_CONFIG_DIR:-~}/.claude.json"]
    project_files: [.mcp.json]
    other_files: [.claude-plugin/plugin.json]
    servers: [mcpServers, "projects/*/mcpServers"]
    keys: {timeout: timeout_ms, alwaysLoad: label}
    "off":
      - {files: &state ["${CLAUDE_CONFIG_DIR:-~}/.claude.json"], at: "projects/{project}/disabledMcpServers", spelling: "{server}"}
      - {files: *state, at: "projects/{project}/disabledMcpServers", spelling: "plugin:{plugin}:{server}"}
      - {files: *state, at: "projects/{project}/disabledMcpjsonServers", spelling: "{server}"}
      - files: &settings ["${CLAUDE_CONFIG_DIR:-~/.claude}/settings.json", .claude/settings.json, .claude/settings.local.json]
        at: disabledMcpjsonServers
        spelling: "{server}"
      - {files: *settings, at: permissions/deny, spelling: "mcp__{server}"}
      - {files: *settings, at: permissions/deny, spelling: "mcp__{server}__{tool}"}
      - {files: *settings, at: permissions/deny, spelling: "mcp__plugin_{plugin}_{server}__{tool}"}
    setup: {new_fields: {type: stdio}}

  - name: claude-desktop
    # Installed as an MSIX package, it reads the second only until it has written a copy of its own.
    user_files:
      - "?${LOCALAPPDATA}/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json"
      - "{applications}/Claude/claude_desktop_config.json"
    servers: [mcpServers]
    setup: {has_no_project: true}

  - name: cursor
    user_files: [~/.cursor/mcp.json]
    project_files: [.cursor/mcp.json]
    servers: [mcpServers]
    setup: {project: "${workspaceFolder}"}

  - name: vscode
    user_files: ["{applications}/Code/User/mcp.json"]
    project_files: [.vscode/mcp.json]
    servers: [servers, mcp/servers]
    keys:
      gallery: label
      version: label
      sandboxEnabled: label
      sandbox/filesystem/allowWrite: write
      sandbox/network/allowedDomains: allow_hosts
    setup: {new_fields: {type: stdio}, project: "${workspaceFolder}", prefers_project: true}

  - name: codex
    user_files: ["${CODEX_HOME:-~/.codex}/config.toml"]
    project_files: [.codex/config.toml]
    servers: [mcp_servers]
    keys:
      env_vars: env_passed
      http_headers: headers
      env_http_headers: header_variables
      bearer_token_env_var: bearer_variable
      bearer_token: bearer_token
      startup_timeout_sec: startup_sec
      startup_timeout_ms: startup_ms
      tool_timeout_sec: timeout_sec
      supports_parallel_tool_calls: label
    # It gives a server only a few variables, and a call one minute, in which a person may not have answered.
    setup: {fields: {tool_timeout_sec: 900}, passes_variables: env_vars}

  - name: gemini
    user_files: ["${GEMINI_CLI_HOME:-~}/.gemini/settings.json"]
    project_files: [.gemini/settings.json]
    other_files: [gemini-extension.json]
    servers: [mcpServers]
    keys: {timeout: timeout_ms, oauth/enabled: label}
    variables: ['\$(?<name>[A-Za-z_]\w*)']
    "off":
      - {files: &gemini ["${GEMINI_CLI_HOME:-~}/.gemini/settings.json", .gemini/settings.json], at: mcp/excluded, spelling: "{server}"}
      - {files: *gemini, at: mcp/allowed, spelling: "{server}", is_allow_list: true}
      - {files: ["${GEMINI_CLI_HOME:-~}/.gemini/mcp-server-enablement.json"], at: "", spelling: "{server}"}
      - {at: excludeMCPServers, spelling: "{server}"}
      - {at: allowMCPServers, spelling: "{server}", is_allow_list: true}
      - {at: excludeTools, spelling: "{tool}"}
      - {at: tools/exclude, spelling: "{tool}"}
    setup: {fields: {timeout: 900000}}

  - name: windsurf
    user_files: [~/.codeium/windsurf/mcp_config.json, ~/.codeium/mcp_config.json]
    servers: [mcpServers]
    variables: ['\$\{file:(?<file>[^}]+)\}']
    unset_is_empty: true
    setup: {has_no_project: true}

  - name: cline
    user_files:
      - "${CLINE_MCP_SETTINGS_PATH}"
      - "{applications}/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"
      - "${CLINE_DATA_DIR:-~/.cline/data}/settings/cline_mcp_settings.json"
    servers: [mcpServers]
    keys: {timeout: timeout_sec, metadata: label}
    setup: {fields: {timeout: 900}, has_no_project: true}

  - name: zed
    user_files: ["{config}/zed/settings.json"]
    project_files: [.zed/settings.json]
    servers: [context_servers]
    # Its unit went from milliseconds to seconds, of which it takes 600 at most.
    keys: {command/path: command, command/args: args, command/env: env, timeout: timeout_either, source: label}
    "off":
      - {at: "agent/profiles/*/context_servers/{server}/tools", spelling: "{tool}"}
    setup: {new_fields: {command: "", args: []}, fields: {timeout: 600}}

  - name: opencode
    user_files: ["${OPENCODE_CONFIG}", "{config}/opencode/opencode.json", "{config}/opencode/opencode.jsonc"]
    project_files: [opencode.json, opencode.jsonc]
    servers: [mcp, mcp/servers]
    keys: {environment: env, timeout: startup_ms}
    variables: ['\{env:(?<name>[^}]+)\}', '\{file:(?<file>[^}]+)\}']
    unset_is_empty: true
    "off":
      - {at: tools, spelling: "{server}"}
      - {at: tools, spelling: "{server}_{tool}"}
      - {at: permission, spelling: "{server}_{tool}"}
      - {files: [opencode.json, opencode.jsonc], at: mcp, spelling: "{server}"}
    setup: {new_fields: {type: local}, fields: {timeout: 900000}, command_is_list: true}
