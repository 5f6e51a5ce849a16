use super::*;

type Triple = (String, String, f64);

fn read_with(text: &str, request: Request<'_>) -> Result<(Vec<Triple>, Summary)> {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut rows) = (folder.path().join("r.csv"), Vec::new());
    std::fs::write(&path, text).unwrap();
    let summary = read_ratings(&path, request, |user, item, rating| {
        rows.push((user.to_owned(), item.to_owned(), rating));
        Ok(())
    });
    summary.map(|summary| (rows, summary))
}

fn clean() -> Vec<Triple> {
    [("007", "10", 3.5), ("7", "20", -1.0)].map(|(u, i, y)| (u.into(), i.into(), y)).to_vec()
}

#[track_caller]
fn assert_refused(text: &str, request: Request<'_>, words: &[&str]) {
    let message = read_with(text, request).unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn the_columns_are_found_by_name_or_by_order() {
    for text in [
        "007,10,3.5\n7,20,-1\n",
        "007::10::3.5::978300760\n7::20::-1::978300761",
        "user_id:token\titem_id:token\trating:float\n007\t10\t3.5\n7\t20\t-1\n",
        "Timestamp;Rating;MovieID;UserID\r\n1;3,5;10;007\r\n2;-1;20;7\r\n",
        ",user,item,rating\n0,007,10,3.5\n1,7,20,-1\n",
        "who,what,liking\n007,10,3.5\n7,20,-1\n",
        "date,stars,wine,user\n1,3.5,10,007\n2,-1,20,7\n",
        "%%MatrixMarket matrix coordinate real general\n9 20 2\n007 10 3.5\n7 20 -1\n",
    ] {
        assert_eq!(read_with(text, Request::default()).unwrap().0, clean(), "{text}");
    }
}

#[test]
fn columns_that_could_be_confused_must_be_named() {
    let text = "rating,a,b\n3.5,10,007\n-1,20,7\n";
    assert_refused(text, Request::default(), &["unclear", "--columns"]);
    assert_refused("user,item,timestamp\n1,2,3\n", Request::default(), &["unclear"]);
    assert_refused("user,item\n1,2\n", Request::default(), &["has only 2"]);
    let typed = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>();
    for typed in [&typed(&["b", "A", "rating"]), &typed(&["3", "2", "1"])] {
        assert_eq!(read_with(text, Request { typed, ..Request::default() }).unwrap().0, clean());
    }
    for (names, word) in
        [(&["a", "a", "1"][..], "twice"), (&["a"], "takes 3"), (&["a", "b", "ratin"], "mean")]
    {
        assert_refused(text, Request { typed: &typed(names), ..Request::default() }, &[word]);
    }
}

#[test]
fn a_later_file_is_read_like_the_first() {
    let typed = &["3", "2", "1"].map(String::from);
    let first = Request { typed, ..Request::default() };
    let columns = read_with("y,a,b\n3.5,10,007\n-1,20,7\n", first).unwrap().1.columns;
    for text in ["b,y,a\n007,3.5,10\n7,-1,20\n", "3.5,10,007\n-1,20,7\n"] {
        for typed in [&typed[..], &[]] {
            let request = Request { typed, like: Some(&columns), ..Request::default() };
            assert_eq!(read_with(text, request).unwrap().0, clean(), "{text}");
        }
    }
}

#[test]
fn a_gap_is_refused_at_its_cell_or_dropped_and_counted() {
    for (row, column) in [
        ("8,30,", "rating"),
        ("8,30,NaN", "rating"),
        ("8,,2", "item"),
        ("NA,30,2", "user"),
        ("8,30", "rating"),
    ] {
        let text = format!("user,item,rating\n007,10,3.5\n{row}\n7,20,-1\n");
        assert_refused(&text, Request::default(), &["r.csv", "line 3", column]);
        let (rows, summary) =
            read_with(&text, Request { drop_missing: true, ..Request::default() }).unwrap();
        assert_eq!(rows, clean());
        assert!(summary.notes[0].contains("1 of 3 rows"), "{:?}", summary.notes);
    }
    let lenient = Request { drop_missing: true, ..Request::default() };
    assert_refused(
        "user,item,rating\n1,2,3\n1,3,good\n2,2,4\n",
        lenient,
        &["line 3", "not a number"],
    );
}

#[test]
fn ids_that_are_missing_from_the_first_row_on_are_no_user() {
    let text = "user,item,rating\nNA,30,2\nNA,10,1\n007,10,3.5\nNA,20,2\n7,20,-1\n";
    assert_refused(text, Request::default(), &["line 2", "user"]);
    let (rows, _) = read_with(text, Request { drop_missing: true, ..Request::default() }).unwrap();
    assert_eq!(rows, clean());
}

#[test]
fn among_words_nan_is_a_name() {
    let (rows, _) =
        read_with("user,item,rating\nnan,NA,2\nann,Up,4\n", Request::default()).unwrap();
    assert_eq!(rows[0], ("nan".to_owned(), "NA".to_owned(), 2.0));
    let (rows, _) =
        read_with("user,item,rating\nann,Up,4\nnan,NA,2\n", Request::default()).unwrap();
    assert_eq!(rows[1], ("nan".to_owned(), "NA".to_owned(), 2.0));
}

#[test]
fn a_first_row_that_lacks_its_rating_is_no_title() {
    let rows = "bob,Up,4\ncy,Up,2\nbob,It,3\n";
    for (head, line) in [
        ("user,item,rating\nann,Ran\n", "line 2"),
        ("who,what,liking\nann,,\n", "line 2"),
        ("ann,Up\n", "line 1"),
        ("user,item,rating\n\"ann,Up,3\n", "line 2"),
        ("\"ann,Up,3\n", "line 1"),
    ] {
        // Between tabs, a lone quote is a character like any other.
        for delimiter in
            [",", "\t", " "].into_iter().filter(|&it| it != "\t" || !head.contains('"'))
        {
            let text = format!("{head}{rows}").replace(',', delimiter);
            assert_refused(&text, Request::default(), &[line]);
        }
    }
    let titled = format!("\"Films\nuser,item,rating\n{rows}");
    assert_eq!(read_with(&titled, Request::default()).unwrap().0.len(), 3);
}

#[test]
fn a_last_row_of_totals_is_no_rating() {
    let text = "user,item,rating\nann,1,4\nbob,2,3\nbob,1,2\nTotal,,9\n\n";
    assert_eq!(read_with(text, Request::default()).unwrap().0.len(), 3);
}

#[test]
fn a_row_index_before_pairs_is_no_user() {
    let like = read_with("1,10,3\n2,20,4\n", Request::default()).unwrap().1.columns;
    let pairs = |row: fn(usize) -> String| {
        let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
        std::fs::write(&file, String::from_iter((0..40).map(row))).unwrap();
        read_pairs(file.path(), Request { like: Some(&like), ..Request::default() }, |_, _| Ok(()))
    };
    let indexed: [fn(usize) -> String; 2] = [
        |at| format!("{at},{},{}\n", at % 7, at % 5),
        |at| format!("{},{},{at}\n", 1 + at * 37 % 101, at % 7),
    ];
    for row in indexed {
        assert!(pairs(row).unwrap_err().to_string().contains("row index"));
    }
    assert!(pairs(|at| format!("{},{},{}\n", at + 1, at * 3, at % 5)).is_ok());
}

#[test]
fn bare_pairs_are_unclear_where_training_had_its_items_first() {
    let like =
        read_with("item,user,rating\n1,10,3\n2,20,4\n", Request::default()).unwrap().1.columns;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "1,10\n2,20\n").unwrap();
    let users = |typed: &[String]| {
        let (request, mut users) =
            (Request { typed, like: Some(&like), ..Request::default() }, vec![]);
        read_pairs(file.path(), request, |user, _| {
            users.push(user.to_owned());
            Ok(())
        })
        .map(|_| users)
    };
    assert!(users(&[]).unwrap_err().to_string().contains("--columns"));
    assert_eq!(users(&["2".into(), "1".into()]).unwrap(), ["10", "20"]);
}

#[test]
fn a_later_header_may_show_that_bare_training_rows_were_misread() {
    let like = read_with("1,10,3\n2,20,4\n", Request::default()).unwrap().1.columns;
    let request = Request { like: Some(&like), ..Request::default() };
    assert_refused("item,user,rating\n1,20,3\n", request, &["other way round"]);
    assert!(read_with("user,item,rating\n1,20,3\n", request).is_ok());
}
