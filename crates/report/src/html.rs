//! Markup in which text can only ever be text.

/// Fills the `{}` of a literal template. Each argument is escaped unless it is [`Html`] already.
macro_rules! html {
    ($template:literal $(, $argument:expr)* $(,)?) => {
        // `concat!` turns off `{name}` captures, which would get past the escaping.
        $crate::html::Html::trusted(format!(
            concat!($template) $(, $crate::html::ToHtml::to_html(&$argument))*
        ))
    };
}

/// A piece of HTML or SVG.
#[derive(Clone, Debug, Default, PartialEq, derive_more::Display)]
pub struct Html(String);

impl Html {
    /// Markup that holds nothing from a user, or only in escaped form.
    pub fn trusted(markup: impl Into<String>) -> Self {
        Self(markup.into())
    }

    pub fn push(&mut self, more: Html) {
        self.0.push_str(&more.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<Html> for Html {
    fn from_iter<I: IntoIterator<Item = Html>>(pieces: I) -> Self {
        Self(pieces.into_iter().map(|piece| piece.0).collect())
    }
}

/// What can stand between tags or inside a quoted attribute.
pub trait ToHtml {
    fn to_html(&self) -> Html;
}

impl ToHtml for Html {
    fn to_html(&self) -> Html {
        self.clone()
    }
}

impl ToHtml for str {
    fn to_html(&self) -> Html {
        let mut escaped = String::with_capacity(self.len());
        for character in self.chars() {
            match character {
                '&' => escaped.push_str("&amp;"),
                '<' => escaped.push_str("&lt;"),
                '>' => escaped.push_str("&gt;"),
                '"' => escaped.push_str("&quot;"),
                '\'' => escaped.push_str("&#39;"),
                // XML forbids these, so a chart that held one could not be saved.
                '\u{fffe}' | '\u{ffff}' => escaped.push('\u{fffd}'),
                c if c.is_control() && !matches!(c, '\t' | '\n' | '\r') => escaped.push('\u{fffd}'),
                c => escaped.push(c),
            }
        }
        Html(escaped)
    }
}

impl ToHtml for String {
    fn to_html(&self) -> Html {
        self.as_str().to_html()
    }
}

impl ToHtml for usize {
    fn to_html(&self) -> Html {
        Html(self.to_string())
    }
}

/// A coordinate, to a tenth of a pixel.
impl ToHtml for f64 {
    fn to_html(&self) -> Html {
        Html(((self * 10.0).round() / 10.0).to_string())
    }
}

impl<T: ToHtml> ToHtml for Option<T> {
    fn to_html(&self) -> Html {
        self.as_ref().map(T::to_html).unwrap_or_default()
    }
}

impl<T: ToHtml + ?Sized> ToHtml for &T {
    fn to_html(&self) -> Html {
        T::to_html(self)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_is_escaped_once_and_markup_never() {
        let inner = html!("<b>{}</b>", "<i a='1' b=\"2\">&\u{1b}");
        assert_eq!(
            html!("<p>{}</p>", inner).to_string(),
            "<p><b>&lt;i a=&#39;1&#39; b=&quot;2&quot;&gt;&amp;\u{fffd}</b></p>"
        );
    }
}
