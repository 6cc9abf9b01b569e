# What every tool may read below the person's home, so that compilers and version managers' shims work.
# `at` is the usual place. `variable` overrides it, and is set for the tool. `read` names the parts to open, with
# `*` for any one name, so that credentials beside them stay closed; `settings` are opened with their credentials taken out.
# A cache of `packages` is read-only, so it is offered only to a tool that has no network to fill its own.
- {at: .tool-versions}
- {at: .python-version}
- {at: .node-version}
- {at: .nvmrc}
- {at: .ruby-version}
- {at: .asdfrc}
- {at: .asdf, variable: ASDF_DATA_DIR, read: [bin, lib, plugins, installs, shims, version.txt, defaults]}
- {at: .local/share/mise, variable: MISE_DATA_DIR, read: [installs, plugins, shims]}
- {at: .config/mise, variable: MISE_CONFIG_DIR, settings: [config.toml]}
- {at: .pyenv, variable: PYENV_ROOT, read: [bin, libexec, plugins, pyenv.d, shims, version, versions]}
- {at: .rbenv, variable: RBENV_ROOT, read: [bin, libexec, plugins, rbenv.d, shims, version, versions]}
- {at: .nodenv, variable: NODENV_ROOT, read: [bin, libexec, plugins, nodenv.d, shims, version, versions]}
- {at: .goenv, variable: GOENV_ROOT, read: [bin, libexec, plugins, goenv.d, shims, version, versions]}
- {at: .nvm, variable: NVM_DIR, read: [alias, nvm.sh, versions/*/*/bin, versions/*/*/lib, versions/*/*/include]}
- {at: .volta, variable: VOLTA_HOME, read: [bin, tools, layout.v3, layout.v4]}
- {at: .sdkman, variable: SDKMAN_DIR, read: [candidates]}
- {at: .local/share/uv/python, variable: UV_PYTHON_INSTALL_DIR}
- {at: .local/share/uv/tools, read: ["*/bin", "*/lib", "*/pyvenv.cfg"]}
- {at: .local/share/pipx/venvs, read: ["*/bin", "*/lib", "*/pyvenv.cfg"]}
- {at: .local/pipx/venvs, read: ["*/bin", "*/lib", "*/pyvenv.cfg"]}
- {at: .rustup, variable: RUSTUP_HOME, read: [toolchains, settings.toml]}
- {at: .cargo, variable: CARGO_HOME, packages: true, read: [bin, registry, git], settings: [config.toml, config]}
- {at: go/pkg/mod, variable: GOMODCACHE, packages: true}
- {at: .cache/node/corepack, variable: COREPACK_HOME, packages: true}
- {at: .cache/ms-playwright, variable: PLAYWRIGHT_BROWSERS_PATH, packages: true}
