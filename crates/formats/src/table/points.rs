//! Telling a column whose points separate thousands, as in `839` and `1.500`, from one of decimals.

/// So many different numbers must have no point.
const FEWEST_WHOLE: usize = 3;

pub(super) fn could_be_thousands(text: &str, mark: char) -> bool {
    let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    text.trim_start_matches(['+', '-', '\u{2212}']).split_once(mark).is_some_and(|(high, low)| {
        (1..=3).contains(&high.len())
            && !high.starts_with('0')
            && low.len() == 3
            && digits(high)
            && digits(low)
    })
}

/// What one column's cells have shown.
#[derive(Clone, Default)]
pub(super) struct Points {
    /// Whether some cell is no whole number, written with or without such points.
    is_other: bool,
    /// The first few different numbers without a point, but for 0.
    whole: Vec<f64>,
    /// The place and the text of the first cell with a point.
    first: Option<(u64, String)>,
    dotted: usize,
    largest: f64,
    /// Whether a last digit was 0. A writer of such decimals would give whole numbers three too.
    is_padded: bool,
}

impl Points {
    #[inline]
    pub fn note(&mut self, place: u64, text: &str) {
        if self.is_other || self.whole.len() == FEWEST_WHOLE && !text.contains('.') {
            return;
        }
        let Some(number) = text.parse().ok().map(f64::abs).filter(|it| it.is_normal()) else {
            return;
        };
        if could_be_thousands(text, '.') {
            self.first.get_or_insert_with(|| (place, text.to_owned()));
            (self.dotted, self.largest) = (self.dotted + 1, self.largest.max(number));
            self.is_padded |= text.ends_with('0');
        } else if number >= 1000.0 || text.contains(['.', 'e', 'E']) {
            self.is_other = true;
        } else if !self.whole.contains(&number) {
            self.whole.push(number);
        }
    }

    /// The first cell with a point, if the points seem to separate thousands.
    pub fn doubted(&self) -> Option<&(u64, String)> {
        let lie_apart = self.dotted >= 3 && self.whole.iter().any(|&it| it > 20.0 * self.largest);
        let is_doubted =
            !self.is_other && self.whole.len() == FEWEST_WHOLE && (self.is_padded || lie_apart);
        self.first.as_ref().filter(|_| is_doubted)
    }
}
