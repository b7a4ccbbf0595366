//! Edge lists in every supported style load as the edges that were written, and no corrupt graph file causes a panic.

use std::io::Write;

use bytes::Bytes;
use proptest::prelude::*;
use proptest::sample::select;
use tensorcell_formats::graphs::{self, Edges, GraphFile, Hints, Layout, Nodes};
use tensorcell_formats::{Error, Problem};
use tensorcell_ir::Tensor;

use crate::{damaged, seeded};

/// Files that users have saved must always load, so this fixture is never regenerated.
const VERSION_1: &[u8] = include_bytes!("version-1.tcgraph");

fn with_file<T>(contents: impl AsRef<[u8]>, work: impl FnOnce(&std::path::Path) -> T) -> T {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(contents.as_ref()).unwrap();
    work(file.path())
}

fn read(contents: impl AsRef<[u8]>) -> Result<GraphFile, Error> {
    with_file(contents, |path| graphs::read(path, &Hints::default(), &mut |_, _| ()))
}

fn strings(all: &[&'static str]) -> Tensor {
    Tensor::from_strings(&[all.len()], all.iter().map(|&text| Bytes::from(text)).collect()).unwrap()
}

/// Each edge as `source>target` in the file's ids, with `:value` for each column.
fn edge_strings(graph: &GraphFile) -> Vec<String> {
    let Edges { layout: Layout::Pairs(ends), columns, .. } = &graph.edges[0] else { panic!("not pairs") };
    let labels = graph.nodes[0].labels.as_ref().map(|labels| match labels.strings() {
        Some(all) => Vec::from_iter(all.iter().map(|text| String::from_utf8_lossy(text).into_owned())),
        None => labels.to_i64s().unwrap().iter().map(i64::to_string).collect(),
    });
    let id = |node: i64| labels.as_ref().map_or(node.to_string(), |labels| labels[node as usize].clone());
    let columns = Vec::from_iter(columns.iter().map(|(_, column)| column.to_f64s().unwrap()));
    let [sources, targets] = ends.each_ref().map(|end| end.to_i64s().unwrap());
    let data = |at: usize| String::from_iter(columns.iter().map(|column| format!(":{}", column[at])));
    (0..sources.len()).map(|at| format!("{}>{}{}", id(sources[at]), id(targets[at]), data(at))).collect()
}

#[test]
fn common_edge_list_styles_load() {
    for (text, expected) in [
        ("0 1", "0>1"),
        ("# ToNodeId\tFromNodeId\n0\t1\n2\t3\n", "1>0 3>2"),
        ("My graph\n\nTarget;Source;Weight\n0;1;0,5\n;;\n2;3;1\n", "1>0:0.5 3>2:1"),
        ("Edges from a to b\nsrc dst\n0 1\n2 3 # last\n", "0>1 2>3"),
        (",src,dst,note\n0,5,6,\"a, \"\"b\"\"\"\n1,6,7,\n", "5>6 6>7"),
        ("id,user,item,rating\n1,5,6,3\n2,6,7,NA\n", "5>6:1:3 6>7:2:NaN"),
        ("0 1 0,5\n1 2 1,25\n", "0>1:0.5 1>2:1.25"),
        ("0.000000000000000000e+00 1.000000000000000000e+00\n2.0 1e+01\n", "0>1 2>10"),
        ("0 1 {}\n1 2 {'weight': 3}\n", "0>1 1>2"),
        ("7,8\n8,007\n", "7>8 8>007"),
        ("1,18446744073709551615\n", "1>18446744073709551615"),
        ("a,b\nb,c\nu,v\n", "a>b b>c u>v"),
        ("user,item\nNew York,Köln\n\"#x\",NA\n", "New York>Köln #x>NA"),
        ("src,dst\n", ""),
        ("0 -> 1\n1 -> 2\n", "0>1 1>2"),
        ("src dst w\na b 0,5\nb c 1,5\n", "a>b:0.5 b>c:1.5"),
        ("src,dst\n0,1\nsrc,dst\n1,2\n", "0>1 1>2"),
        ("\u{feff}src,dst\na,b\n\u{feff}src,dst\nb,c\nc,a long name\n", "a>b b>c c>a long name"),
        ("a,b\nc,d\ne,f\ng,h\ni,j\nk,l\nm,n\no,p\n", "a>b c>d e>f g>h i>j k>l m>n o>p"),
        ("4 5\n5\t6\n6\t7\n7\t4\n4 6\n", "4>5 5>6 6>7 7>4 4>6"),
        ("\"V1\" \"V2\"\n\"1\" 8 9\n\"2\" 9 7\n", "8>9 9>7"),
        ("\"to\"\t\"from\"\t\"w\"\n\"7\"\t\"a\"\t\"b\"\t2\n\"3\"\t\"b\"\t\"c\"\t4\n", "b>a:2 c>b:4"),
        ("from\tto\n1\ta\tb\n2\tb\tc\n", "a>b b>c"),
        ("\"\",\"V1\",\"V2\"\n\"1\",8,9\n\"2\",9,7\n", "8>9 9>7"),
        (",0,1\n0,8,9\n1,9,7\n", "8>9 9>7"),
        (",0,1\n4,a,b\n9,b,c\n", "a>b b>c"),
        ("1::1193::5::978300760\n2::661::3::978302109\n", "1>1193:5:978300760 2>661:3:978302109"),
        (":START_ID(Actor),role,:END_ID(Film),:TYPE\na,Neo,f,IN\nb,Tank,f,IN\n", "a>f b>f"),
        ("head\trelation\ttail\na\tlikes\tb\nb\tlikes\tc\n", "a>b b>c"),
        ("h,r,t\n5,0,6\n6,1,7\n", "5>6:0 6>7:1"),
        ("S\tP\tO\n5\t0\t6\n6\t1\t7\n", "5>6:0 6>7:1"),
        ("source,target,0\n5,6,2\n6,7,3\n", "5>6:2 6>7:3"),
        (",0,1,2\n0,a,b,5\n1,b,c,6\n", "a>b:5 b>c:6"),
        ("source,target,weight\na,b,1\nsource,target,5\n", "a>b:1 source>target:5"),
        ("w,src,dst\n1,a,b\n\u{feff}\"w\",\"src\",\"dst\"\n2,b,c\n", "a>b:1 b>c:2"),
        ("a b friend\nb c foe\nc a friend\n", "a>b b>c c>a"),
        ("0 1 5\n1 2 0\n2 0 1\n", "0>1:5 1>2:0 2>0:1"),
        ("a,b,inf\nb,c,1\nc,a,2\n", "a>b:inf b>c:1 c>a:2"),
        ("# a,b\nb,c\n# c,b\nc,a\n", "b>c c>a"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 2\n1 2\n2 2 4\n", "0>1:NaN 1>1:4"),
        ("%%MatrixMarket matrix coordinate pattern symmetric\n% note\n3 3 2\n2 1\n3 3\n", "1>0 2>2 0>1"),
        ("%%MatrixMarket matrix coordinate real skew-symmetric\n2 2 1\n2 1 1.5\n", "1>0:1.5 0>1:-1.5"),
    ] {
        assert_eq!(edge_strings(&read(text).unwrap()).join(" "), expected, "{text}");
    }
}

#[test]
fn ambiguous_edge_lists_are_refused_with_their_line() {
    for (text, expected) in [
        ("", "no edges"),
        ("0\n1\n", "line 1: an edge needs a source and a target"),
        ("0,x\n1,2\n2,3\n", "line 1: the target \"x\" is not a number"),
        ("src,dst\nx,y\n1,2\n2,3\n3,4\n4,5\n", "line 2: the source \"x\" is not a number"),
        ("0,1\n,2\n2,3\n", "line 2: the source is missing"),
        ("0,1\r\n\r\n1,-2\r\n", "line 3: the target \"-2\" is negative"),
        ("0,1\n#REF!,2\n2,3\n", "line 2: the source \"#REF!\" is a spreadsheet's error"),
        ("src;dst\n0;1 862\n1;2 582\n", "line 2: the target \"1 862\" is not a number"),
        ("to,weight\n1,2\n", "line 1: an edge needs a source and a target"),
        ("0,1\n1,2.5\n", "line 2: the target \"2.5\" is not a whole number"),
        ("0,1\n1,1.23457E+11\n", "line 2: the target \"1.23457E+11\" may have lost digits"),
        ("0 1\n1 2\n2 3\n3 4 5\n4 5\n5 6\n", "line 4: \"3 4 5\" has 3 field(s)"),
        ("src,dst,w\n0,1,0,5\n", "line 2: \"0,1,0,5\" has 4 field(s)"),
        ("0;1;1.250\n1;2;900\n", "line 1: \"1.250\" in column \"column3\" may have decimals or a thousands"),
        ("0;1;1.5\n1;2;2,5\n", "line 2: column \"column3\" has \"2,5\""),
        ("0,1,1\n1,2,2\n2,3,x\n", "line 3: \"x\" is not a plain number"),
        ("gene_a,gene_b\nTP53,MDM2\n", "line 1: this may be a header or an edge"),
        (&format!("employee,boss\n{}", "a,b\nb,c\n".repeat(4)), "line 1: this may be a header, a title or an edge"),
        (&format!("My graph\n{}", "a b\nb c\n".repeat(4)), "line 1: this may be a header, a title or an edge"),
        (
            &format!("3 8\n{}", "0 1\n1 2\n".repeat(4)),
            "line 1: this may be an edge, or count the nodes and the 8 edges",
        ),
        ("p edge 3 2\ne 1 2\ne 2 3\n", "line 2: the first field may mark an edge"),
        ("c roads\np sp 3 3\na 1 2 5\na 2 3 1\na 3 1 7\n", "line 3: the first field may mark an edge"),
        ("4;5\n5\t6\n6\t7\n", "line 1: this may be a title or an edge"),
        ("x y\na\tb\nb\tc\n", "line 1: this may be a title or an edge"),
        ("x y 0.5\na b\nb c\n", "line 1: this may be a title or an edge"),
        ("a x y\na b\nb c\n", "line 1: this may be a title or an edge"),
        ("a,b\nsource,target\nx,y\n", "line 1: this may be a title or an edge"),
        ("a x\nsource,target\nx,y\n", "line 1: this may be a title or an edge; put \"# \" before a title"),
        ("x y and more\nsource,target\nx,z\n", "line 1: this may be a title or an edge"),
        ("source,target,5\na,b,1\nb,c,2\n", "line 1: this may be a header or an edge; use header=true"),
        ("ann,bob,5,time\na,b,1,7\nb,c,2,8\n", "line 1: this may be a header or an edge"),
        ("u v 5\na b 1\nb c 2\n", "line 1: this may be a header or an edge"),
        ("start,end\nend,x\nx,y\n", "line 1: this may be a header or an edge"),
        ("source,target\na,source\ntarget,b\nsource,target\n", "line 4: this may be the header again or an edge"),
        ("#x,y\na,b\nb,c\n", "line 1: this may be a comment or an edge"),
        ("a\tb\nb\tc\n#\tz\n", "line 3: this may be a comment or an edge"),
        ("a b\nb c\n% b\n", "line 3: this may be a comment or an edge"),
        ("src,dst\n1,5,6\n2,6,9\n", "line 1: this header has one field fewer"),
        ("0,5,6\n1,6,7\n2,7,5\n", "line 1: column 1 counts the rows"),
        ("0,a,b\n1,b,c\n", "line 1: column 1 counts the rows"),
        ("/m/1\t/film/genre\t/m/2\n/m/3\t/film/by\t/m/4\n", "line 1: column 2 may be the relation"),
        ("00260881\t_hypernym\t00260622\n01332730\t_part\t03122748\n", "line 1: column 2 may be the relation"),
        ("a 0.5 b\nb 0.2 c\n", "line 1: column 2 may be the relation"),
        ("\"1\" 5 8\n\"2\" 6 9\n", "line 1: column 1 counts the rows"),
        ("0-1\n1 2\n2 3\n", "line 1: this may be a title or an edge"),
        ("*Vertices 2\n1 a\n2 b\n*Arcs\n1 2\n", "line 1: this is a Pajek file"),
        ("(0, 1)\n(1, 2)\n", "line 1: the rows are in brackets"),
        ("1,234,567\t2,345,678\n3,456,789\t1,234,567\n", "line 1: the source \"1,234,567\" may have a thousands"),
        ("src,dst\n#x,y\ny,z\n", "line 2: this may be a comment or an edge"),
        ("src,dst\n\"a,b\nb,c\n", "line 2: a quote is not closed"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 2\n1 2\n", "line 2: 2 entries are declared, but 1"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 1\n0 1\n", "entry 1 is in row 0"),
        ("%%MatrixMarket matrix coordinate pattern general\n4000000000 4000000000 0\n", "may have no edge"),
    ] {
        let message = read(text).expect_err(text).to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
}

#[test]
fn hints_resolve_ambiguity() {
    let ends = |names: [&str; 2]| Hints { ends: Some(names.map(Into::into)), ..Hints::default() };
    for (text, hints, expected) in [
        ("a pp b\nb pd c\n", ends(["column1", "column3"]), "a>b b>c"),
        ("src,kind,dst\na,pp,b\n", ends(["column3", "column1"]), "b>a"),
        ("0,5,6\n1,6,7\n2,7,5\n", ends(["column2", "column3"]), "5>6:0 6>7:1 7>5:2"),
        ("src,dst\n1,5,6\n2,6,9\n", ends(["column2", "column3"]), "5>6 6>9"),
        ("src,dst\n1,5,6\n2,6,9\n", ends(["column1", "column2"]), "1>5:6 2>6:9"),
        ("source,target,0\na,b,1\n", Hints { header: Some(true), ..Hints::default() }, "a>b:1"),
        ("u v 5\na b 1\n", Hints { header: Some(false), ..Hints::default() }, "u>v:5 a>b:1"),
        ("#Drug\tGene\na\tb\nc\tb\n", Hints { header: Some(true), ..Hints::default() }, "a>b c>b"),
        ("start,end\nend,x\n", Hints { header: Some(false), ..Hints::default() }, "start>end end>x"),
    ] {
        let graph = with_file(text, |path| graphs::read(path, &hints, &mut |_, _| ()));
        assert_eq!(edge_strings(&graph.expect(text)).join(" "), expected, "{text}");
    }
}

#[test]
fn skipped_data_causes_a_warning() {
    let late = format!("src,dst,late\n{}1,2,7\n{}", "0,1,NA\n".repeat(300), "0,1,NA\n".repeat(9));
    for (text, expected) in [
        ("src,dst,day\n0,1,Monday\n", "column \"day\" was left out, since it holds text"),
        ("src,dst,day\n0,1,01/02/2020\n", "\"01/02/2020\" may have its day or its month first"),
        ("src,dst,day\n0,1,2024-01-02\n1,2,\n", "\"day\" was left out, since on line 3, a date is missing"),
        ("src,dst,day\n0,1,2024-01-02\n1,2,2023-02-29\n", "on line 3, \"2023-02-29\" is not a date"),
        ("src,dst,day\n0,1,9999-12-31\n", "\"9999-12-31\" is outside the years"),
        (",src,dst\n0,5,6\n", "taken for row names"),
        ("0 1 {}\n1 2 {'weight': 3}\n", "column \"column3\" was left out"),
        ("0,1\n#1,2\n#2,3\n", "line 2, \"#1,2\", and any like it were taken for comments"),
        (&late, "column \"late\" was left out, since it is empty above line 302"),
        ("Who knows whom\nsrc,dst\na,b\n", "line 1, \"Who knows whom\", was taken for a title"),
        ("Friend list\nsrc,dst\na,b\n", "line 1, \"Friend list\", was taken for a title"),
        ("x->y\na,b\nb,c\n", "line 1, \"x->y\", was taken for a title"),
        ("A1,B2\n1,2\n2,3\n", "line 1, \"A1,B2\", was taken for a header"),
        ("Who knows whom\na,b\nb,c\n", "line 1, \"Who knows whom\", was taken for a title"),
    ] {
        let notes = read(text).expect(text).notes;
        assert!(matches!(&notes[..], [note] if note.to_string().contains(expected)), "{text}: {notes:?}");
    }
    let notes = read("zed,yan,unknown\na,b,1\nb,c,2\n").unwrap().notes;
    let [header, ends] = &notes[..] else { panic!("{notes:?}") };
    assert!(header.to_string().contains("line 1, \"zed,yan,unknown\", was taken for a header"));
    assert!(ends.to_string().contains("from \"zed\" to \"yan\""));
    for text in ["0 1 {}\n1 2 {}\n", "0 -> 1\n", "src,dst,w\n0,1,2\n", "src,dst,blank\n0,1,\n", "user,item\n0,1\n"] {
        assert_eq!(read(text).expect(text).notes, [], "{text}");
    }
    let seeds = with_file("seed,score\n1,0.5\n", |path| graphs::read_seeds(path, 3, None)).unwrap();
    assert!(matches!(&seeds.notes[..], [note] if note.to_string().contains("column \"score\" was left out")));
}

#[test]
fn common_seed_file_styles_load() {
    let numbers = Tensor::vector(vec![70i64, 80, 90]);
    let names = strings(&["a", "New York", "#c"]);
    let seeds = |text, labels| with_file(text, |path| graphs::read_seeds(path, 3, labels));
    for (text, labels) in [
        ("2\n1", None),
        ("[2, 1]\n", None),
        ("\u{feff}My seeds\r\nNode ID\r\n\r\n\"2\"\r\n# and\r\n1.0\r\n", None),
        ("label;SEED\nx;90\ny;80\n", Some(&numbers)),
        ("My report\n\"\"\nnode\n#c\nNew York\n", Some(&names)),
        ("seed\n#c\nNew York\n", Some(&names)),
        ("seed,time\n#c,1\nNew York,2\n", Some(&names)),
    ] {
        assert_eq!(seeds(text, labels).unwrap().nodes, Tensor::vector(vec![2i64, 1]), "{text}");
    }
    assert_eq!(seeds("time seed\n0.5 2\n", None).unwrap().times, Some(Tensor::vector(vec![0.5])));
    for (text, labels, expected) in [
        ("3\n", None, "line 1: seed \"3\" is not a node"),
        ("0,1\n1,2\n", None, "line 1: these may be seeds or a seed with its data"),
        ("b\na\n", Some(&names), "line 1: seed \"b\" is not a node"),
        ("seed\n", None, "no seeds"),
        ("train: 0 1\n2\n", None, "line 1: this may be a title or seeds"),
    ] {
        let message = seeds(text, labels).expect_err(text).to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
}

#[test]
fn many_text_ids_are_numbered_in_order_of_appearance() {
    let name = |node: usize| format!("{}{node}", ["n", "a much longer name, ", "Zoë à", "図"][node % 4]);
    let edges = Vec::from_iter((0..20_000).map(|at| [at / 3, at * at % 7919].map(name)));
    let graph = read(String::from_iter(edges.iter().map(|[source, target]| format!("{source}\t{target}\n")))).unwrap();
    assert_eq!(edge_strings(&graph), Vec::from_iter(edges.iter().map(|edge| edge.join(">"))));
    let mut seen = std::collections::HashSet::new();
    let order = Vec::from_iter(edges.iter().flatten().filter(|&name| seen.insert(name)));
    assert!(graph.nodes[0].labels.as_ref().unwrap().strings().unwrap().iter().eq(order));
}

#[test]
fn long_files_report_progress_count_lines_and_can_be_stopped() {
    let text = String::from_iter((0..150_000).map(|at| format!("{at}\t{}\r\n", at * 7)));
    assert_eq!(edge_strings(&read(&text).unwrap()), Vec::from_iter((0..150_000).map(|at| format!("{at}>{}", at * 7))));
    assert!(read(format!("{text}5\r\n")).unwrap_err().to_string().contains("line 150001:"));
    let cancel = tensorcell_base::Cancel::default();
    let mut stop = |done, total| {
        assert!(0 < done && done < total && total == text.len() as u64);
        cancel.cancel();
    };
    let stopped = with_file(&text, |path| cancel.during(|| graphs::read(path, &Hints::default(), &mut stop)));
    assert!(matches!(stopped.unwrap_err().problem, Problem::Cancelled));
}

fn shop() -> GraphFile {
    let features = vec![("x".into(), Tensor::new(&[2, 2], vec![1f32, 2.0, 3.0, 4.0]).unwrap())];
    let users = Nodes { name: "user".into(), count: 2, columns: features, labels: Some(strings(&["ann", "björn"])) };
    let labels = Some(Tensor::vector(vec![10i64, 20, 1 << 40]));
    let items = Nodes { name: "item".into(), count: 3, columns: Vec::new(), labels };
    let layout = Layout::Compressed {
        offsets: Tensor::vector(vec![0i64, 2, 2, 3]),
        neighbors: Tensor::vector(vec![0u32, 1, 1]),
        ids: Some(Tensor::vector(vec![2u32, 0, 1])),
    };
    let columns = vec![("w".into(), Tensor::vector(vec![0.5, 1.5, 2.5]))];
    let edges = vec![Edges { name: "buys".into(), ends: [0, 1], layout, columns, sorted: None, indexes: Vec::new() }];
    GraphFile { nodes: vec![users, items], edges, ..GraphFile::default() }
}

#[test]
fn stored_graphs_open_as_they_were_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shop.tcgraph");
    graphs::write(&path, &shop()).unwrap();
    assert_eq!(read(std::fs::read(path).unwrap()).unwrap(), shop());
    assert_eq!(read(VERSION_1).unwrap(), shop());
}

#[test]
fn a_newer_version_and_a_truncated_file_are_refused() {
    let mut newer = VERSION_1.to_vec();
    newer[8] = 2;
    assert!(read(newer).unwrap_err().to_string().contains("format version 2"));
    (0..VERSION_1.len() - 64).step_by(7).for_each(|len| assert!(read(&VERSION_1[..len]).is_err(), "{len}"));
}

/// The fixture with one number in its header changed, and the header's checksum updated to match.
fn with_header_number(which: usize, number: u64) -> Vec<u8> {
    let end = 24 + usize::from_le_bytes(VERSION_1[16..24].try_into().unwrap());
    let mut header = str::from_utf8(&VERSION_1[24..end]).unwrap().to_owned();
    let starts = Vec::from_iter(header.match_indices([':', '[']).map(|(at, _)| at + 1));
    let start = starts[which % starts.len()];
    let len = header[start..].bytes().take_while(u8::is_ascii_digit).count();
    header.replace_range(start..start + len, &number.to_string());
    let checksum = crc32fast::hash(header.as_bytes()).to_le_bytes();
    let mut file = [&VERSION_1[..12], &checksum, &header.len().to_le_bytes(), header.as_bytes()].concat();
    file.resize(file.len().next_multiple_of(64), 0);
    [&file, &VERSION_1[end.next_multiple_of(64)..]].concat()
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn every_style_gives_the_same_edges(
        edges in prop::collection::vec((any::<i64>(), any::<i64>(), -400..400), 1..30),
        (shift, prefix) in (1..64u32, select(&["", "", "id_"][..])),
        separator in select(&[",", ";", "\t", " ", ", ", "  \t", "|"][..]),
        (newline, quote) in (select(&["\n", "\r\n", "\r", "\n\n", " \n"][..]), select(&["", "", "\""][..])),
        above in select(&["", "\u{feff}", "# note\n", "Exported\n\n"][..]),
        (header, weighted, packing) in (0..3, any::<bool>(), 0..3),
    ) {
        let id = |id: i64| format!("{prefix}{}", id as u64 >> shift);
        let mut rows = Vec::from_iter(edges.iter().map(|&(a, b, w)| [id(a), id(b), (f64::from(w) / 4.0).to_string()]));
        let expected = rows.iter().map(|[a, b, w]| if weighted { format!("{a}>{b}:{w}") } else { format!("{a}>{b}") });
        let expected = Vec::from_iter(expected);
        if header > 0 {
            rows.insert(0, ["Source", "TARGET", "w"].map(Into::into));
        }
        let mut text = above.to_owned();
        for mut row in rows {
            row.swap(0, usize::from(header == 2));
            row[2] = row[2].replace('.', if separator == ";" { "," } else { "." });
            let fields = row[..2 + usize::from(weighted)].iter().map(|field| format!("{quote}{field}{quote}"));
            text += &(Vec::from_iter(fields).join(separator) + newline);
        }
        let bytes = match packing {
            0 => text.clone().into_bytes(),
            1 => format!("\u{feff}{}", text.replace('\u{feff}', "")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => {
                let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                gzip.write_all(text.as_bytes()).unwrap();
                gzip.finish().unwrap()
            }
        };
        prop_assert_eq!(edge_strings(&read(bytes).unwrap()), expected, "{}", text);
    }

    #[test]
    fn a_row_in_another_style_is_read_or_refused(
        edges in prop::collection::vec((0..20u8, 0..20u8), 2..12),
        prefix in select(&["", "n"][..]),
        separators in prop::array::uniform2(select(&[",", ";", "\t", " ", "|"][..])),
        is_last in any::<bool>(),
    ) {
        let odd = if is_last { edges.len() - 1 } else { 0 };
        let row = |(at, (a, b)): (usize, &(u8, u8))| format!("{prefix}{a}{}{prefix}{b}\n", separators[usize::from(at == odd)]);
        let text = String::from_iter(edges.iter().enumerate().map(row));
        if let Ok(graph) = read(&text) {
            let expected = Vec::from_iter(edges.iter().map(|(a, b)| format!("{prefix}{a}>{prefix}{b}")));
            prop_assert_eq!(edge_strings(&graph), expected, "{}", text);
        }
    }

    #[test]
    fn no_text_causes_a_panic(text in "(%%MatrixMarket matrix coordinate real symmetric\n)?([0-2,;\t \"#%:.a\n\r-]|::|src|dst|seed|time){0,40}") {
        _ = read(&text);
        _ = with_file(&text, |path| graphs::read_seeds(path, 3, None));
    }

    #[test]
    fn damage_never_changes_the_edges(bytes in damaged(VERSION_1.to_vec())) {
        if let Ok(graph) = read(bytes) {
            prop_assert_eq!(graph.edges, shop().edges);
        }
    }

    #[test]
    fn no_header_causes_a_panic(which in 0..1000usize, number in select(&[0, 1, 3, 65, 1 << 32, 1 << 61, u64::MAX][..])) {
        _ = read(with_header_number(which, number));
    }
}
