//! Writes a deflate block in the smallest of its three forms.

use super::{huffman::Code, matcher::Token};

const END_OF_BLOCK: usize = 256;
/// The order in which a header gives the code of its code lengths.
const HEADER_ORDER: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];

/// A symbol, then a number in so many extra bits.
#[derive(Clone, Copy)]
struct Symbol(usize, usize, u8);

/// Deflate numbers lengths and distances alike: `1 << steps` symbols for each count of extra bits.
fn ranged(amount: usize, steps: u32) -> Symbol {
    let extra = amount.max(1).ilog2().saturating_sub(steps);
    Symbol(((extra as usize) << steps) + (amount >> extra), amount & ((1 << extra) - 1), extra as u8)
}

/// The symbol of a byte or a length, and that of a distance.
fn symbols(token: &Token) -> (Symbol, Option<Symbol>) {
    match *token {
        Token::Byte(byte) => (Symbol(byte.into(), 0, 0), None),
        Token::Repeat { length, distance } => {
            let Symbol(index, extra, bits) = if length == 258 { Symbol(28, 0, 0) } else { ranged(length - 3, 2) };
            (Symbol(END_OF_BLOCK + 1 + index, extra, bits), Some(ranged(distance - 1, 1)))
        }
    }
}

/// How often each symbol occurs, up to the last one that does.
fn counted<'a>(symbols: impl Iterator<Item = &'a Symbol>) -> Vec<usize> {
    let mut counts = Vec::new();
    for Symbol(index, ..) in symbols {
        counts.resize(counts.len().max(index + 1), 0);
        counts[*index] += 1;
    }
    counts
}

fn extra_bits<'a>(symbols: impl Iterator<Item = &'a Symbol>) -> usize {
    symbols.map(|symbol| usize::from(symbol.2)).sum()
}

/// Code lengths, with the symbols 16 to 18 for runs.
fn run_lengths(lengths: &[u8]) -> Vec<Symbol> {
    let mut out = Vec::new();
    for run in lengths.chunk_by(|a, b| a == b) {
        let (single, mut left) = (Symbol(run[0].into(), 0, 0), run.len());
        if run[0] != 0 {
            out.push(single);
            left -= 1;
        }
        while left >= 3 {
            let (symbol, least, most, bits) = match (run[0], left) {
                (0, 11..) => (18, 11, 138, 7),
                (0, _) => (17, 3, 10, 3),
                _ => (16, 3, 6, 2),
            };
            out.push(Symbol(symbol, left.min(most) - least, bits));
            left -= left.min(most);
        }
        out.extend(std::iter::repeat_n(single, left));
    }
    out
}

fn fixed_codes() -> [Code; 2] {
    let length = |symbol| match symbol {
        144..256 => 9,
        256..280 => 7,
        _ => 8,
    };
    [Code((0..288).map(length).collect()), Code(vec![5; 30])]
}

pub struct Writer {
    pub bytes: Vec<u8>,
    /// Of the last byte.
    free_bits: u8,
}

impl Writer {
    pub fn after(start: &[u8]) -> Self {
        Self { bytes: start.to_vec(), free_bits: 0 }
    }

    fn bits(&mut self, (mut value, mut count): (usize, u8)) {
        while count > 0 {
            if self.free_bits == 0 {
                self.bytes.push(0);
                self.free_bits = 8;
            }
            let (last, taken) = (self.bytes.len() - 1, count.min(self.free_bits));
            self.bytes[last] |= (value << (8 - self.free_bits)) as u8;
            (value, count, self.free_bits) = (value >> taken, count - taken, self.free_bits - taken);
        }
    }

    fn symbol(&mut self, words: &[(usize, u8)], Symbol(index, extra, bits): Symbol) {
        self.bits(words[index]);
        self.bits((extra, bits));
    }

    pub fn stored(&mut self, plain: &[u8], is_last: bool) {
        self.bits((is_last.into(), 3));
        self.free_bits = 0;
        let length = plain.len() as u16;
        self.bytes.extend([&length.to_le_bytes(), &(!length).to_le_bytes(), plain].concat());
    }

    pub fn block(&mut self, tokens: &[Token], plain: Option<&[u8]>) {
        let pairs: Vec<_> = tokens.iter().map(symbols).chain([(Symbol(END_OF_BLOCK, 0, 0), None)]).collect();
        let (firsts, distances) = (|| pairs.iter().map(|pair| &pair.0), || pairs.iter().flat_map(|pair| &pair.1));
        // A header must have a code for at least one distance.
        let counts = [counted(firsts()), counted(distances())].map(|it| if it.is_empty() { vec![1] } else { it });
        let body = |codes: &[Code; 2]| codes[0].bits_for(&counts[0]) + codes[1].bits_for(&counts[1]);
        let (fixed, own) = (fixed_codes(), [Code::new(&counts[0], 15), Code::new(&counts[1], 15)]);
        let runs = run_lengths(&[&own[0].0[..], &own[1].0].concat());
        let mut run_counts = counted(runs.iter());
        run_counts.resize(HEADER_ORDER.len(), 0);
        let run_code = Code::new(&run_counts, 7);
        let listed = HEADER_ORDER.iter().rposition(|symbol| run_counts[*symbol] > 0).map_or(4, |last| 4.max(last + 1));
        let own_bits = 14 + 3 * listed + run_code.bits_for(&run_counts) + extra_bits(runs.iter()) + body(&own);
        let least = 3 + own_bits.min(body(&fixed)) + extra_bits(firsts().chain(distances()));
        if let Some(plain) = plain.filter(|plain| plain.len() <= u16::MAX.into() && (plain.len() + 5) * 8 < least) {
            return self.stored(plain, false);
        }
        let codes = if own_bits < body(&fixed) {
            for field in [(4, 3), (counts[0].len() - 257, 5), (counts[1].len() - 1, 5), (listed - 4, 4)] {
                self.bits(field);
            }
            HEADER_ORDER[..listed].iter().for_each(|symbol| self.bits((run_code.0[*symbol].into(), 3)));
            let words = run_code.words();
            runs.iter().for_each(|run| self.symbol(&words, *run));
            own
        } else {
            self.bits((2, 3));
            fixed
        };
        let words = codes.map(|code| code.words());
        for (first, distance) in pairs {
            self.symbol(&words[0], first);
            distance.into_iter().for_each(|distance| self.symbol(&words[1], distance));
        }
    }
}
