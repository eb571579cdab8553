from mpdfit._load import restore as restore
