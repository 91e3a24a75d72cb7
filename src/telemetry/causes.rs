//! An error's text with what caused it.

use std::error::Error;

/// The whole chain of sources. Some errors quote their source and some do not, so each is given once.
pub fn causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_cause_is_given_once() {
        let error = anyhow::anyhow!("refused").context("connect").context("list: connect");
        assert_eq!(super::causes(error.as_ref()), "list: connect: refused");
    }
}
