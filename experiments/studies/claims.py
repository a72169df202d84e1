"""What the papers claim, by the study that tests it. `sumlab.report.verdicts` has the rule.

A claim's two patterns match row labels, and say that the first rows measure higher than the second.
Where a pattern offers two sizes, one is the paper's and the other stands for it at `cpu` scale.
"""

from typing import Final

from sumlab.report.verdicts import Claim

_SEE, _ZHANG = "See et al.", "Zhang et al."
_HSU, _OUYANG = "Hsu et al.", "Ouyang et al., who judged fluency"
_SCITLDR = ("split:scitldr_de_mt",)
_TRANSLATOR = r"(|, translate\.model=[^,]*)"  # Labels name a translator that --set chose.
_JOINT = "end to end, inconsistency weight "
_REPEATS: Final = "duplicate_trigrams"
_STRATEGY = "Random|Lead|(?:Ind|Seq)-(?:Orig|Uniq)"
_UNTRAINED = "no (?:further )?pretraining"
_RATIO = r"ratio [\d.]+"
_COVERED = r"pointer \+ coverage"
_NEWS = r"\d+ documents of (?:hf:allenai/c4/realnewslike|cnn_dailymail|news_2020)"
_OTHER_TEXT = r"\d+ documents of (?:c4|aeslc|web_text)"
_PRETRAINING = Claim("Pretraining raises ROUGE", _ZHANG, r"Transformer \+ GSG", "Transformer")

# fmt: off
CLAIMS = {
    "compare": (
        Claim("PEGASUS beats pointer + coverage", _ZHANG, r"Transformer \+ GSG", _COVERED,
              datasets=("cnn_dailymail",)),
        Claim("The unified model beats pointer + coverage", _HSU, "unified", _COVERED,
              datasets=("cnn_dailymail",)),
        Claim("BertExt and MatchSum beat the lead", "Zhong et al.", "BertExt|MatchSum", "lead-3",
              datasets=("cnn_dailymail",)),
        Claim("Templates beat seq2seq", "Cao et al. and Wang et al.", "Re3Sum|BiSET", "seq2seq",
              datasets=("gigaword",)),
    ),
    "pointer_generator": (
        Claim("The pointer beats seq2seq", _SEE, "pointer", "seq2seq"),
        Claim("Coverage raises ROUGE", _SEE, _COVERED, "pointer"),
        Claim("Coverage cuts repetition", _SEE, "pointer", _COVERED, _REPEATS),
        Claim("Seq2seq does worse with a larger vocabulary", _SEE,
              "seq2seq", r"seq2seq, \d× vocabulary"),
        Claim("Lead-3 beats every model", _SEE, "lead-3", ".*", datasets=("cnn_dailymail",)),
    ),
    "coverage": (
        Claim("Coverage raises ROUGE", _SEE, "λ = 1, late", "no coverage"),
        Claim("Coverage needs its loss to cut repetition", _SEE,
              "λ = 0, late", "λ = 1, late", _REPEATS),
        Claim("Late coverage beats coverage from the start", _SEE,
              "λ = 1, late", "λ = 1, from step 0"),
    ),
    "truncation": (
        Claim("400 source tokens beat 800", _SEE,
              f"{_COVERED}, 400 tokens", f"{_COVERED}, 800 tokens"),
        Claim("Starting on short articles uses compute better", _SEE,
              f"{_COVERED}, 400 tokens, after .*", f"{_COVERED}, 400 tokens"),
        Claim("400 source tokens beat 800 for PEGASUS too", f"Ours, after {_SEE}",
              "PEGASUS, 400 tokens", "PEGASUS, 800 tokens"),
        Claim("Starting on short articles helps PEGASUS too", f"Ours, after {_SEE}",
              "PEGASUS, 400 tokens, after .*", "PEGASUS, 400 tokens"),
    ),
    "pointer_vocab": (
        Claim("The pointer beats seq2seq at each size", f"Ours, after {_SEE}",
              r"pointer, (\d+) words", "seq2seq, {0} words"),
        Claim("Seq2seq does worse with a larger vocabulary", _SEE,
              "seq2seq, (?:50000|6000) words", "seq2seq, (?:150000|12000) words"),
    ),
    "pretraining": (_PRETRAINING,),
    "gsr": (
        Claim("A ratio of 15% is best", _ZHANG, r"ratio 0\.15", _RATIO,
              datasets=("cnn_dailymail",)),
        Claim("A ratio of 30% is best", _ZHANG, r"ratio 0\.3", _RATIO,
              datasets=("xsum", "reddit_tifu")),
        Claim("Ratios above 50% do worse than 30%", f"Ours, after {_ZHANG}",
              r"ratio 0\.3", r"ratio 0\.(?:6|75)"),
    ),
    "objective": (
        Claim("Ind-Orig is the best strategy", _ZHANG, "Ind-Orig", _STRATEGY),
        Claim("MLM alone is worse than any strategy", _ZHANG, _STRATEGY, "MLM"),
        Claim("Adding MLM lowers ROUGE", _ZHANG, "Ind-Orig", r"MLM \+ Ind-Orig"),
        Claim("Pretraining raises ROUGE", _ZHANG, "Ind-Orig", _UNTRAINED),
        Claim("Pretraining beats as much compute in fine-tuning", f"Ours, after {_ZHANG}",
              "Ind-Orig", f"{_UNTRAINED}, equal compute"),
        Claim("Pretraining on nonsense raises ROUGE too", "Krishna et al.",
              "Ind-Orig on nonsense", _UNTRAINED),
        Claim("Real text beats nonsense", f"Ours, after {_ZHANG}",
              "Ind-Orig", "Ind-Orig on nonsense"),
    ),
    "gap_sentences": (
        Claim("Ind-Orig's sentences are nearer a summary than random ones",
              f"{_ZHANG}, as a premise", "Ind-Orig gap sentences", "Random gap sentences"),
    ),
    "pegasus_vocab": (
        Claim("Outside news, Unigram beats BPE of the same size", _ZHANG,
              r"unigram (\d+)", "bpe {0}", datasets=("wikihow", "reddit_tifu")),
        Claim("On news, Unigram beats BPE of the same size", f"Ours, after {_ZHANG}",
              r"unigram (\d+)", "bpe {0}", datasets=("xsum", "cnn_dailymail")),
        Claim("A larger Unigram vocabulary beats the smallest", _ZHANG,
              "unigram (?:96000|8000)", "unigram (?:32000|2000)"),
    ),
    "corpus": (
        Claim("A news corpus is better for news", _ZHANG, _NEWS, _OTHER_TEXT,
              datasets=("xsum", "cnn_dailymail")),
        Claim("Other text is better outside news", _ZHANG, _OTHER_TEXT, _NEWS,
              datasets=("wikihow", "reddit_tifu", "aeslc")),
    ),
    "low_resource": (
        Claim("Pretraining helps at every number of examples", f"Ours, after {_ZHANG}",
              r"pretrained, (\d+) examples", "from scratch, {0} examples"),
        Claim("Ten examples improve on none", _ZHANG,
              "pretrained, 10 examples", "pretrained, 0 examples"),
        Claim("1,000 examples improve on ten", _ZHANG,
              "pretrained, 1000 examples", "pretrained, 10 examples"),
    ),
    "downstream": (_PRETRAINING,),
    "extractive": (
        Claim("BertExt beats the lead", "Liu and Lapata", r"BertExt \+ .*", r"lead-\d"),
        Claim("Trigram blocking raises ROUGE", "Zhong et al.", r"BertExt \+ .*", "BertExt",
              datasets=("cnn_dailymail",)),
        Claim("MatchSum beats the lead", "Zhong et al.", "MatchSum", r"lead-\d"),
        Claim("MatchSum beats its extractor", "Zhong et al.", "MatchSum", "BertExt.*"),
        Claim("Training improves STRASS", "Bouscarrat et al.", "STRASS", "STRASS, untrained"),
    ),
    "summary_level_gap": (
        Claim("The best sentences do not make the best summary", "Zhong et al.",
              "best summary.*", "best sentences.*"),
    ),
    "multi_document": (
        Claim("The combined similarity beats each of its parts", "Cho et al.",
              "DPP, combined", "DPP, (?:cosine|capsule)"),
        Claim("The DPP beats a graph's ranking", "Cho et al.", "DPP, combined", "TextRank"),
    ),
    "evidence": (
        Claim("Choosing in turn finds the exact evidence more often", "Nishida et al.",
              "QFE", "independent classifier", "support_em"),
        Claim("Choosing in turn improves the answers", "Nishida et al.",
              "QFE", "independent classifier", "answer_f1"),
    ),
    "constrained": (
        Claim("Forcing three TextRank words lowers ROUGE", "A blog post of 2018",
              "no constraints", "3 TextRank words"),
        Claim("Forcing three of the reference's words lowers ROUGE", "A blog post of 2018",
              "no constraints", "3 reference words.*"),
    ),
    "unified": (
        Claim("End to end beats two stages", _HSU, _JOINT + "1", "two-stage"),
        Claim("The inconsistency loss raises ROUGE", _HSU, _JOINT + "1", _JOINT + "0"),
    ),
    "templates": (
        Claim("A reranked template beats none", "Cao et al.", "Re3Sum, reranked", "no template"),
        Claim("Reranking beats the first hit", "Cao et al.",
              "(Re3Sum|template alone), reranked", "{0}, first hit"),
        Claim("The first hit beats a random template", "Cao et al.",
              "(Re3Sum|template alone), first hit", "{0}, random"),
        Claim("BiSET beats Re3Sum and no template", "Wang et al.",
              "BiSET, reranked", "Re3Sum, reranked|no template"),
    ),
    "cross_lingual": (
        Claim("Training on noise helps on that language's translations", _OUYANG,
              f"noise-trained, German input{_TRANSLATOR}", "clean-trained, German input{}",
              also=_SCITLDR),
        Claim("It helps on an unseen language's too", _OUYANG,
              f"noise-trained, French input{_TRANSLATOR}", "clean-trained, French input{}",
              also=_SCITLDR),
    ),
    "pegasus_pointer": (
        Claim("The crossing beats both its parents", "Our own hypothesis",
              r"PEGASUS \+ pointer", r"PEGASUS|pointer \+ coverage"),
    ),
}
# fmt: on
