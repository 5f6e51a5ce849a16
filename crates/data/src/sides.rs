//! Whether a column's values, whatever its name, say which rows were trained on.

use gengap_formats::names::{HELD_OUT, TRAINING, has_word, words};
use gengap_formats::table::squeezed;

/// A longer text is neither a split's name nor a path.
const LONGEST: usize = 200;

/// How many of a column's values name each side, as `1_Training` and `data/test/7.png` do.
#[derive(Clone, Default)]
pub(crate) struct Sides {
    trained: usize,
    held_out: usize,
    others: usize,
    /// Whether some value says more than its side, as a path does.
    says_more: bool,
}

impl Sides {
    pub fn add(&mut self, text: &str) {
        let may_name = text.len() <= LONGEST && text.matches(' ').count() < 3;
        if !(may_name && text.contains(char::is_alphabetic)) {
            self.others += 1;
            return;
        }
        let bare = squeezed(text);
        let is_trained = has_word(text, &[TRAINING]) || ["insample", "trn"].contains(&&*bare);
        let is_held_out =
            has_word(text, &[HELD_OUT]) || ["outofsample", "heldout", "tst"].contains(&&*bare);
        self.says_more |= is_trained && words(text).len() > 2;
        match (is_trained, is_held_out) {
            (true, false) => self.trained += 1,
            (_, true) => self.held_out += 1,
            _ => self.others += 1,
        }
    }

    /// Examples that were held out of a folder `train` all have that in their paths, and a train may
    /// be one vehicle among others.
    pub fn mark_training(&self) -> bool {
        self.trained > 0
            && match self.held_out {
                0 => self.others == 0 && !self.says_more,
                held_out => self.trained + held_out > self.others,
            }
    }
}

/// Whether these values of a column mark some of its rows as training examples.
pub fn mark_training(texts: &[String]) -> bool {
    let mut sides = Sides::default();
    texts.iter().for_each(|it| sides.add(it));
    sides.mark_training()
}
