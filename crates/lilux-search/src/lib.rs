//! Ranks cards, each an id and a few fields of text, by keywords and by vectors. It reads no file.
//!
//! The caller numbers its cards, puts each one's [`Words`] into [`Postings`] and its vectors, if any,
//! into a [`Matrix`], and offers them as a [`Collection`]. [`rank`] then answers a [`Query`].

mod collection;
mod matrix;
mod postings;
mod query;
mod rank;
pub mod text;
mod words;

pub use self::{
    collection::{Collection, Label},
    matrix::{Matrix, Meaning, dot},
    postings::{Posting, Postings, rarity, saturate},
    query::{Query, Term},
    rank::{Adjust, Hit, Ranking, rank},
    words::{Fields, Words},
};
