//! Signing in to a remote server: OAuth 2.1 with PKCE, as the MCP specification has it.

mod sign_in;
mod tokens;

pub(crate) use self::{
    sign_in::{Provider, has_moved, sign_in, take_wanted},
    tokens::Tokens,
};
