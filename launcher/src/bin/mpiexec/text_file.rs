//! Host and configuration files, as editors on any system save them.

use std::path::Path;

pub fn decode(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    text.replace("\r\n", "\n").replace('\r', "\n").replace(['\u{feff}', '\u{200b}', '\u{1a}'], "")
}

pub fn read(path: &Path) -> Result<String, String> {
    std::fs::read(path).map(|bytes| decode(&bytes)).map_err(|cause| format!("cannot read {}: {cause}", path.display()))
}

/// Parses each line that has more than a comment. A complaint gets the line's number.
pub fn parse_lines<T>(text: &str, mut parse: impl FnMut(&str) -> Result<T, String>) -> Result<Vec<T>, String> {
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim()).zip(1..);
    let filled = lines.filter(|(line, _)| !line.is_empty());
    filled.map(|(line, number)| parse(line).map_err(|why| format!("line {number}: {why}"))).collect()
}

/// Splits a line into words as a shell would, up to a comment.
pub fn words(line: &str) -> Result<Vec<String>, String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut letters = line.chars();
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (None, '#') if word.is_none() => break,
            (None, '"' | '\'') => (quote, _) = (Some(letter), word.get_or_insert_default()),
            (None, _) if letter.is_whitespace() => words.extend(word.take()),
            (None | Some('"'), '\\') => word.get_or_insert_default().extend(letters.next()),
            _ if quote == Some(letter) => quote = None,
            _ => word.get_or_insert_default().push(letter),
        }
    }
    match quote {
        Some(quote) => Err(format!("a {quote} is not closed")),
        None => Ok(words.into_iter().chain(word).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_and_line_ends_do_not_matter() {
        for bytes in [&b"\xef\xbb\xbfa\r\nb"[..], b"a\rb", b"\xff\xfea\0\r\0\n\0b\0", b"\xfe\xff\0a\0\n\0b"] {
            assert_eq!(decode(bytes), "a\nb");
        }
    }

    #[test]
    fn quotes_keep_words_together() {
        assert_eq!(words(r#" a	"b c" '' d\ e f#g # h"#).unwrap(), ["a", "b c", "", "d e", "f#g"]);
        assert!(words("a 'b").is_err());
    }
}
