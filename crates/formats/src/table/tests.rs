use std::io::Write;

use proptest::prelude::*;

use super::*;

/// The names, then each row, with numbers in their shortest spelling and cells joined by `|`.
fn read(bytes: impl Into<Vec<u8>>) -> Result<Vec<String>> {
    drain(Table::from_bytes("t.csv", bytes.into())?)
}

fn drain(mut table: Table) -> Result<Vec<String>> {
    let width = table.names().len();
    let mut rows = vec![table.names().join("|").to_lowercase()];
    while let Some(row) = table.next_row()? {
        let cell = |column| match row.cell(column) {
            Cell::Number(number) => number.to_string(),
            _ => row.text(column).to_owned(),
        };
        rows.push((0..width).map(cell).collect::<Vec<_>>().join("|"));
    }
    Ok(rows)
}

#[track_caller]
fn refused(text: &str, words: &str) {
    let message = read(text).unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

const CLEAN: &str = "a,b,kind\n1.5,2,café\n-3,0.001,tea\n4,5.25,tea\n";
const ROWS: [&str; 4] = ["a|b|kind", "1.5|2|café", "-3|0.001|tea", "4|5.25|tea"];

#[test]
fn saved_forms_read_as_the_clean_one() {
    let mut forms: Vec<String> = [";", "\t", "|", "::", "   ", " , ", ",\t", " \t"]
        .map(|delimiter| CLEAN.replace(',', delimiter))
        .to_vec();
    forms.extend(
        ["\r\n", "\r", "\n\n", ",,\n", "\n,,\n", " \r\r\n"].map(|end| CLEAN.replace('\n', end)),
    );
    let above = [
        "\u{feff}",
        "sep=,\n",
        "Drinks\n\n",
        "Drinks,,\n",
        "Drinks, by size\n",
        "Drinks, by size, 2024\n",
        "Exported,2024\n",
        "# one \"remark\n#another, with, commas\n",
        "Three word title\nand three more\nand yet another\nand the last\n",
    ];
    forms.extend(above.map(|above| format!("{above}{CLEAN}")));
    forms.extend([
        CLEAN.trim_end().to_owned(),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', "\t").replace('.', ","),
        CLEAN.replace(',', " ").replace('.', ","),
        format!("sep=;\r\n{}", CLEAN.replace(',', ";")),
        format!("# {CLEAN}"),
        format!("{CLEAN}# the end\n"),
        CLEAN.replace("a,b,kind", " A:float , B:float,KIND:token"),
        CLEAN.replace("0.001", "1e-3").replace("1.5", "\" 1,5 \"").replace("-3", "−3"),
        CLEAN.replace("tea\n", "tea,\n"),
        ",a,b,kind\n0,1.5,2,café\n1,-3,0.001,tea\n2,4,5.25,tea\n".to_owned(),
        "\"a\" \"b\" \"kind\"\n\"1\" 1.5 2 \"café\"\n\"2\" -3 0.001 tea\n\"3\" 4 5.25 tea".into(),
    ]);
    for form in forms {
        assert_eq!(
            read(form.clone()).unwrap_or_else(|e| panic!("{form:?}: {e}")),
            ROWS,
            "{form:?}"
        );
    }
}

#[test]
fn encodings_and_gzip_read_as_the_clean_one() {
    let units = || "\u{feff}".encode_utf16().chain(CLEAN.encode_utf16());
    assert_eq!(read(units().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap(), ROWS);
    assert_eq!(read(units().flat_map(u16::to_be_bytes).collect::<Vec<_>>()).unwrap(), ROWS);
    let late = format!("a,b,kind\n{}1,2,Zürich\n", "1,2,tea\n".repeat(50_000));
    assert_eq!(read(encoding_rs::WINDOWS_1252.encode(&late).0).unwrap()[50_001], "1|2|Zürich");
    assert_eq!(read(encoding_rs::WINDOWS_1252.encode(CLEAN).0).unwrap(), ROWS);

    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(CLEAN.as_bytes()).unwrap();
    let (packed, file) = (packer.finish().unwrap(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, &packed).unwrap();
    assert_eq!(drain(Table::open(file.path()).unwrap()).unwrap(), ROWS);
    std::fs::write(&file, &packed[..packed.len() - 12]).unwrap();
    let error = Table::open(file.path()).and_then(drain).unwrap_err();
    assert!(error.to_string().contains("truncated"), "{error}");
}

#[test]
fn headers_are_told_from_data() {
    let first = |text: &str| read(text).unwrap()[0].clone();
    assert_eq!(read("1.5,2,café\n3,4,tea\n").unwrap(), ["1|2|3", "1.5|2|café", "3|4|tea"]);
    assert_eq!(read("NA,2,0\n3,4,1\n5,6,1\n").unwrap().len(), 4);
    assert_eq!(read("0,1,3\n0,3,5\n1,1,4\n").unwrap().len(), 4);
    assert_eq!(read("034X,7,4\n0345,8,5\n0346,8,5\n").unwrap().len(), 4);
    assert_eq!(read("ann,dune\nbob,emma\n").unwrap().len(), 3);
    assert_eq!(read("#ann,dune,3\n#bob,emma,4\n").unwrap().len(), 3);
    assert_eq!(read("1.5\n2.5\n").unwrap(), ["1", "1.5", "2.5"]);
    assert_eq!(read("1,2,3").unwrap(), ["1|2|3", "1|2|3"]);
    assert_eq!(read("user,item\n").unwrap(), ["user|item"]);
    assert_eq!(first("User ID,Item ID\nann,dune\n"), "user id|item id");
    assert_eq!(first("0,1,2\n0.5,0.25,1\n0.1,0.2,0\n"), "0|1|2");
    assert_eq!(first("0,1,2,3,4\n5,2,1,7,1\n1,2,0,0,0\n"), "0|1|2|3|4");
    assert_eq!(first("kind,400,410\n1,0.25,1\n0,0.2,0\n"), "kind|400|410");
    assert_eq!(first("a,b,y\n1,2,\n3,4,\n"), "a|b|y");
    assert_eq!(first(&format!("cap,odor\n{}", "x,p\nb,a\n".repeat(6))), "cap|odor");
}

#[test]
fn errors_name_the_physical_line_and_the_column() {
    refused("# c\na,b,c\n\n1,\"x\ny\",3\r\n1,z,3\r4,z\n", "line 7, column \"c\": the row ends");
    refused("a,b\n1,2\n3,4\n5,6,7\n", "line 4, column \"b\": the row goes on");
    refused("1,2\n1,2,3\n4,5,6\n7,8,9\n", "line 1, column 3");
    refused("a,b,c,d\n1.5,2,3\n4,5,6\n", "line 1: this header has 4 names");
    refused("a,b\n1,2\n3,\"4\n5,6\n", "line 3: a quote opens");
    refused("\n\n", "no rows");
    refused("PK\x03\x04", "workbook");
    let mut table = Table::from_bytes("t.csv", "a,b\n1,2\n3,inf\n").unwrap();
    assert!(table.column("c").unwrap_err().to_string().contains("did you mean"));
    table.next_row().unwrap();
    let error = table.next_row().unwrap().unwrap().number(1).unwrap_err().to_string();
    assert_eq!(error, "t.csv: line 3, column \"b\": \"inf\" is a missing or infinite value");
}

#[test]
fn a_possible_thousands_separator_is_never_guessed() {
    assert_eq!(read("a\tb\n1,234\t2.5\n7\t1\n").unwrap()[1], "1,234|2.5");
    assert_eq!(read("a;b\n1,234;2\n7;1\n").unwrap()[1], "1.234|2");
    assert_eq!(read("a;b\n1.230;2,5\n7;1\n").unwrap()[1], "1.230|2.5");
    assert_eq!(read("a;b\n1.230;2\n7;1\n").unwrap()[1], "1.230|2");
    assert_eq!(read("a;b\n1.230;0.5\n7;1\n").unwrap()[1], "1.23|0.5");
    assert_eq!(read("a,b\n1.230,2\n7,1\n").unwrap()[1], "1.23|2");
}

#[test]
fn a_first_row_of_words_may_start_with_a_hash() {
    assert_eq!(read("colour,label\n#0f0,x\nred,y\nblue,z\n").unwrap()[1], "#0f0|x");
    assert_eq!(read("#0f0,x\nred,y\nblue,x\n").unwrap()[1], "#0f0|x");
}

#[test]
fn rows_that_start_with_a_hash_are_data_where_the_first_column_is_text() {
    for first in ["# 1", "#"] {
        let row = format!("{first}|2|3");
        assert_eq!(read(format!("pump,a,b\n{first},2,3\nx,4,5\ny,6,7\n")).unwrap()[1], row);
        assert_eq!(read(format!("pump,a,b\nx,4,5\n{first},2,3\ny,6,7\n")).unwrap()[2], row);
        assert_eq!(read(format!("pump,a,b\n{first},2,3\n{first},2,3\n")).unwrap().len(), 3);
    }
    assert_eq!(read("a,b\n1,2\n# 3,4\n5,6\n").unwrap(), ["a|b", "1|2", "5|6"]);
    assert_eq!(read("k,b\nx,2\n# well, then\ny,6\n").unwrap(), ["k|b", "x|2", "y|6"]);
    assert_eq!(read("# rooms,floor area\n1,2\n5,6\n").unwrap()[0], "rooms|floor area");
    assert_eq!(read("# made today, by hand\n1,2\n5,6\n").unwrap()[0], "1|2");
}

#[test]
fn a_first_row_that_could_be_either_needs_the_option() {
    let rows = |low: usize| (0..12).map(move |n| format!("{0},{0},{0}\n", low + n * 7 % 5));
    let below = |first: &str, low| format!("{first}\n{}", rows(low).collect::<String>());
    assert_eq!(read(below("0,1,2", 20)).unwrap().len(), 13);
    for text in [below("0,1,2", 0), below("2019,2020,2021", 0), below("n.a.,4,3", 0)] {
        refused(&text, "line 1: this row could be the header or an example; give --header");
        for (header, count) in [(true, 13), (false, 14)] {
            let (path, dialect) =
                (Path::new("t"), Dialect { header: Some(header), ..Dialect::default() });
            let source = Source::new(path, std::io::Cursor::new(text.clone()), u64::MAX).unwrap();
            assert_eq!(
                drain(Table::new(path, source, dialect, &[]).unwrap()).unwrap().len(),
                count
            );
        }
    }
}

#[test]
fn totals_are_told_by_their_numbers() {
    let (head, rows) = ("k,a,b\n", "x,1,10\ny,2,20\nx,6,30\n");
    let count = |text: String| read(text).unwrap().len() - 1;
    for last in ["Total,9,60", "SUM,9,", "Average,3,20", "Total,9,60\nMean,3,20\n,,", head] {
        assert_eq!(count(format!("{head}{rows}{last}\n")), 3, "{last}");
    }
    assert_eq!(count(format!("{head}{rows}Subtotal,9,60\n{rows}Subtotal,9,60\nTotal,18,120")), 6);
    assert_eq!(count(format!("{head}{},36,240\n", rows.repeat(4))), 12);
    for category in ["total,4,5", "sum,4,5", "average,4,5"] {
        assert_eq!(count(format!("{head}{rows}{category}\n")), 4, "{category}");
    }
    refused(&format!("{head}Total,9,60\n{rows}"), "line 2: this row seems to be a total");
}

#[test]
fn no_total_is_an_example_whatever_its_name_and_place() {
    let rows = |range: std::ops::Range<u32>| {
        range.map(|at| format!("x,{at},{}.5\n", at * at % 7)).join("")
    };
    let (head, first, second) = ("k,a,b\n", rows(0..12), rows(12..24));
    let named = format!("{head}{first}North Total,66,29\n{second}Total South,210,30\n");
    assert_eq!(read(named).unwrap().len(), 25);
    refused(&format!("{head}{first}Nord,66,29\n{second}"), "line 14: this row seems");
    refused(&format!("{head}Gesamt,66,29\n{first}"), "line 2: this row seems");
    refused(&format!("{head}{second},12,12\n,3,1\n"), "line 14: this row seems");
    refused(&format!("{head}{}mean,5.5,2.4\nstd,3.4,1.5\n", first.repeat(8000)), "this row seems");
}

#[test]
fn points_are_decimal_marks_unless_their_column_shows_thousands() {
    let is_refused = |cells: &str| {
        let mut table =
            Table::from_bytes("t.csv", format!("a\n{}", cells.replace(' ', "\n"))).unwrap();
        while table.next_row().unwrap().is_some() {}
        table.check_points([0]).is_err()
    };
    assert!(["839 12 990 1.500", "1.107 1.565 2.001 839 12 990"].into_iter().all(is_refused));
    let decimals = ["33.333 66.667 34.333 35 50 100", "1.500 2.250 0 -999", "839 12 990 1.500 2.5"];
    assert!(!decimals.into_iter().any(is_refused));
}

#[test]
fn a_comment_may_list_the_columns() {
    for text in ["# columns: target, x, w\n1,2,3\n4,5,6\n", "# Fields: target x w\n1 2 3\n4 5 6\n"]
    {
        assert_eq!(Table::from_bytes("t.csv", text).unwrap().names(), ["target", "x", "w"]);
    }
}

#[test]
fn a_lone_quote_swallows_no_rows() {
    let text = "a,k,b\n1,desk,2\n3,\"tall,4\n5,wall,6\n7,48\",8\n9,desk,1\n2,desk,3\n";
    refused(text, "line 3: a quote opens here and takes in");
    let rows = read(text.replace(',', "\t")).unwrap();
    assert_eq!(rows[2..5], ["3|\"tall|4", "5|wall|6", "7|48\"|8"]);
}

#[test]
fn rows_of_empty_cells_keep_their_lines() {
    let mut table = Table::from_bytes("t.csv", "a,b\n,\n1,2\n\n,\n3,4\n").unwrap();
    while table.next_row().unwrap().is_some() {}
    assert_eq!(table.empty_rows(), [2, 5]);
}

#[test]
fn spellings_of_one_value_share_a_key() {
    for other in ["Café", "ca fé", "café.", "cafe\u{301}", "ｃａｆé"] {
        assert_eq!(folded(other), "café");
    }
    assert_eq!(["7.0", "+7", "07", "-0", "cafe"].map(folded), ["7", "7", "07", "0", "cafe"]);
    assert_ne!(folded("1234567890123456781"), folded("1234567890123456782"));
}

#[test]
fn matrix_market_files_are_ratings() {
    let file = "%%MatrixMarket matrix coordinate real symmetric\n% c\n3 3 2\n1 1 4\n3 2 0.5\n";
    assert_eq!(read(file).unwrap(), ["user|item|rating", "1|1|4", "3|2|0.5", "2|3|0.5"]);
    refused(&file.replace("3 3 2", "3 3 5"), "it has 2 of 5 entries");
    refused(&file.replace("real", "pattern"), "only coordinate matrices");
}

#[test]
fn rows_survive_the_ends_of_blocks() {
    let row = |n: u64| format!("{n},\"é\r\n\"\"{n}\"\r\n");
    let text = format!("n,text\r\n{}", (0..60_000).map(row).collect::<String>());
    let mut table = Table::from_bytes("t.csv", text).unwrap();
    for n in 0..60_000 {
        let row = table.next_row().unwrap().unwrap();
        assert_eq!((row.line(), row.text(1)), (2 + 2 * n, &*format!("é\r\n\"{n}")));
    }
    assert!(table.next_row().unwrap().is_none());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(0),
        failure_persistence: None,
        cases: 1000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_text_panics(text in "([,;:\t \"#\r\n01a.é]|::|label|sep=){0,40}") {
        let _ = read(text);
    }

    #[test]
    fn what_the_csv_crate_writes_comes_back(
        rows in prop::collection::vec((-1e6..1e6_f64, "[a-z][a-z,;|\" \n]{0,6}[a-z]"), 3..20),
        delimiter in prop::sample::select(b",;\t|".to_vec()),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        writer.write_record(["x", "word", "z"]).unwrap();
        let mut expected = vec!["x|word|z".to_owned()];
        for (x, word) in &rows {
            writer.write_record([&x.to_string(), word, "1"]).unwrap();
            expected.push(format!("{x}|{word}|1"));
        }
        prop_assert_eq!(read(writer.into_inner().unwrap()).unwrap(), expected);
    }
}

#[test]
fn a_slip_in_the_first_row_does_not_lose_the_row() {
    for slip in ["about 1.5", "#DIV/0!", "#N/A"] {
        assert_eq!(read(CLEAN.replace("1.5", slip)).unwrap()[1], format!("{slip}|2|café"));
        let narrow = format!("a,kind\n{slip},tea\n2,tea\n3,tea\n");
        assert_eq!(read(narrow).unwrap()[..2], ["a|kind".to_owned(), format!("{slip}|tea")]);
    }
    assert_eq!(read("#DIV/0!,1,2\n3,4,5\n6,7,8\n").unwrap()[1], "#DIV/0!|1|2");
}

#[test]
fn thousands_separators_are_read_where_they_can_be_nothing_else() {
    for text in ["-1,234,567.5", "-1.234.567,5", "−1\u{a0}234\u{a0}567,50", "-1'234'567.5"] {
        assert_eq!(Cell::of(text), Cell::Number(-1_234_567.5), "{text}");
    }
    assert_eq!(Cell::of("1,234,567"), Cell::Number(1_234_567.0));
    for text in
        ["1,23,456", "1.234.56", "1234,567.5", "0,123.5", "192.168.100.1", "1,234.5.6", "5'10"]
    {
        assert_eq!(Cell::of(text), Cell::Text, "{text}");
    }
    // The first row shows what the marks are for, so the second cannot be 2.5.
    assert_eq!(read("a;b\n1,234.5;1\n2,500;2\n").unwrap()[1..], ["1234.5|1", "2,500|2"]);
    assert_eq!(read("a;b\n1.234.567;1\n2.500;2\n").unwrap()[1..], ["1234567|1", "2.500|2"]);
}

#[test]
fn thousands_of_comments_or_hashed_ids_lose_no_row() {
    assert_eq!(read(format!("{}# {CLEAN}", "# remark\n".repeat(5000))).unwrap(), ROWS);
    assert_eq!(read("#ann,dune,3\n".repeat(5000)).unwrap().len(), 5001);
}

#[test]
fn rows_that_start_with_a_hash_are_kept_at_the_top_too() {
    for first in ["#,#\n#,3\n#,#\n", "#4711,1\n#4712,0\n#4713,1\n"] {
        let rows = read(format!("y,p\n{first}{}", "1,2\n3,4\n".repeat(5))).unwrap();
        assert_eq!((rows.len(), &*rows[0]), (14, "y|p"));
    }
    assert_eq!(read("#4711,1\n#4712,0\n5,1\n6,0\n").unwrap().len(), 5);
    assert_eq!(read("a,b\n#cm,kg\n1,2\n3,4\n").unwrap(), ["a|b", "1|2", "3|4"]);
}

#[test]
fn a_row_with_a_word_among_numbers_is_no_title_below_any_header() {
    let guess = |at: usize| if at < 3 { "invalid".to_owned() } else { (at % 4).to_string() };
    for (header, row) in [
        ("truth guess", "{y} {p}"),
        ("truth guess", "{at} {y} {p}"),
        ("truth,guess", "{at},{y},{p}"),
    ] {
        let line = |at: usize| {
            let line = row.replace("{at}", &(at + 1).to_string()).replace("{p}", &guess(at));
            line.replace("{y}", &(at % 4).to_string()) + "\n"
        };
        let rows = read(format!("{header}\n{}", String::from_iter((0..30).map(line)))).unwrap();
        assert_eq!((rows.len(), &*rows[0], &*rows[1]), (31, "truth|guess", "0|invalid"), "{row}");
    }
}
