//! Finds the repeats in the input, and where its blocks end.

use crate::expression::{Result, budget::Budget};

const WINDOW: usize = 32 << 10;
const SHORTEST: usize = 4;
const LONGEST: usize = 258;
/// A repeat of the shortest length counts only from this near.
const NEAR: usize = 4096;
/// After a repeat this long, the next position is not searched for a better one.
const GOOD_ENOUGH: usize = 16;
/// A repeat this long ends the search.
const NICE: usize = 128;
const MAX_TRIES: usize = 128;
const HASH_BITS: u32 = 17;
const BLOCK_TOKENS: usize = 1 << 14;
/// What the two tables cost to make.
const TABLE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub enum Token {
    Byte(u8),
    Repeat { length: usize, distance: usize },
}

/// Chains of the earlier positions that start with the same hash, each stored plus one.
struct Chains<'a> {
    input: &'a [u8],
    heads: Vec<u32>,
    earlier: Vec<u32>,
    /// The start of Go's buffer, which holds two windows and drops the first when it is nearly read.
    base: usize,
}

impl Chains<'_> {
    /// Returns the last position with the same hash.
    fn insert(&mut self, at: usize) -> Option<usize> {
        let word = u32::from_be_bytes(*self.input[at..].first_chunk()?);
        let head = &mut self.heads[(word.wrapping_mul(0x1e35_a7bd) >> (32 - HASH_BITS)) as usize];
        self.earlier[at % WINDOW] = std::mem::replace(head, at as u32 + 1);
        (self.earlier[at % WINDOW] as usize).checked_sub(1)
    }

    /// The length and distance of the best repeat, and the bytes compared to find it.
    fn search(&self, at: usize, mut candidate: Option<usize>) -> (Option<(usize, usize)>, usize) {
        let wanted = &self.input[at..self.input.len().min(at + LONGEST)];
        let (mut best, mut best_length, mut work) = (None, SHORTEST - 1, 0);
        for _ in 0..MAX_TRIES {
            let Some(from) = candidate.filter(|from| *from >= self.base && at - from <= WINDOW) else { break };
            work += 1;
            if self.input[from + best_length] == wanted[best_length] {
                let length = wanted.iter().zip(&self.input[from..]).take_while(|(a, b)| a == b).count();
                work += length;
                if length > best_length && (length > SHORTEST || at - from <= NEAR) {
                    (best, best_length) = (Some((length, at - from)), length);
                }
            }
            // A whole window back, the link has been overwritten by that of `at`.
            if best_length >= NICE.min(wanted.len()) || at - from == WINDOW {
                break;
            }
            candidate = (self.earlier[from % WINDOW] as usize).checked_sub(1);
        }
        (best, work)
    }
}

/// Gives each block's tokens, with its plain bytes if Go would still have them.
pub fn tokenize(input: &[u8], budget: &Budget, mut block: impl FnMut(&[Token], Option<&[u8]>)) -> Result<()> {
    budget.spend(TABLE_BYTES)?;
    let mut chains = Chains { input, heads: vec![0; 1 << HASH_BITS], earlier: vec![0; WINDOW], base: 0 };
    let (mut tokens, mut start, mut at) = (Vec::new(), 0, 0);
    // What was found one position back, which is written only if this position has nothing longer.
    let mut waiting: Option<Token> = None;
    while at < input.len() {
        let buffered = chains.base + 2 * WINDOW;
        if buffered < input.len() && buffered - at < SHORTEST + LONGEST {
            chains.base += WINDOW;
        }
        let held = if let Some(Token::Repeat { length, .. }) = waiting { length } else { SHORTEST - 1 };
        let candidate = chains.insert(at).filter(|_| held < GOOD_ENOUGH && input.len() - at > held);
        let (found, work) = chains.search(at, candidate);
        budget.spend(1 + work / 8)?;
        tokens.extend(match waiting {
            Some(repeat @ Token::Repeat { .. }) if found.is_none_or(|(length, _)| length <= held) => {
                for inside in at + 1..at + held - 1 {
                    chains.insert(inside);
                }
                (at, waiting) = (at + held - 1, None);
                Some(repeat)
            }
            _ => {
                let passed = waiting.map(|_| Token::Byte(input[at - 1]));
                let here =
                    found.map_or(Token::Byte(input[at]), |(length, distance)| Token::Repeat { length, distance });
                (at, waiting) = (at + 1, Some(here));
                passed
            }
        });
        if tokens.len() == BLOCK_TOKENS {
            let end = at - usize::from(waiting.is_some());
            block(&std::mem::take(&mut tokens), (start >= chains.base).then(|| &input[start..end]));
            start = end;
        }
    }
    tokens.extend(waiting);
    if !tokens.is_empty() {
        block(&tokens, (start >= chains.base).then(|| &input[start..]));
    }
    Ok(())
}
